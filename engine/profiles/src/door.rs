//! A call over plain values, described well enough for a binding to serve and to document it.

use brainlake::{Arguments, Brain, Reader, Result, Value};

/// One call of a profile.
pub struct Door {
    /// In snake case, as its arguments are. HTTP spells both in camel case.
    pub name: &'static str,
    /// What it does, in a sentence.
    pub summary: &'static str,
    /// Every argument that it takes.
    pub params: &'static [Param],
    /// How it is called. It is given no argument but those.
    pub call: Call,
}

/// What a door needs.
#[derive(Clone, Copy)]
pub enum Call {
    /// No brain. HTTP does not serve these.
    Pure(fn(&mut Arguments) -> Result<Value>),
    /// A brain, or a view of one.
    Read(fn(&Reader, &mut Arguments) -> Result<Value>),
    /// A brain that may be written.
    Write(fn(&Brain, &mut Arguments) -> Result<Value>),
}

/// One argument of a door.
#[derive(Clone, Copy)]
pub struct Param {
    /// In snake case.
    pub name: &'static str,
    /// What it holds.
    pub shape: Shape,
    /// Whether it must be given.
    pub required: bool,
}

impl Param {
    /// An argument that must be given.
    pub const fn required(name: &'static str, shape: Shape) -> Self {
        Self { name, shape, required: true }
    }

    /// An argument that may be left out.
    pub const fn optional(name: &'static str, shape: Shape) -> Self {
        Self { name, shape, required: false }
    }
}

/// The JSON type of an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are JSON's types")]
pub enum Shape {
    Any,
    Bool,
    Int,
    Number,
    Text,
    /// A string, or a list of them.
    Texts,
    List,
    Dict,
}
