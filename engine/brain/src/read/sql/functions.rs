//! The table functions. Each is a call of the API whose answer a query reads as a table.

use brainlake_sql::{Arguments, Error, Map, Result, Text, Tiers, Value};

use crate::{Find, Point, Reader, Table};

pub(super) struct Function {
    pub name: &'static str,
    pub parameters: &'static [&'static str],
    pub call: fn(&Call<'_>) -> Result<Table>,
}

pub(super) const FUNCTIONS: &[Function] = &[
    Function { name: "history", parameters: &["id"], call: history },
    Function { name: "diff", parameters: &["a", "b"], call: diff },
    Function { name: "search", parameters: &["text", "k"], call: search },
    Function { name: "search", parameters: &["text", "k", "mode"], call: search },
];

pub(super) struct Call<'a> {
    /// At the query's generation.
    pub reader: &'a Reader,
    pub tiers: Tiers,
    /// One for each parameter.
    pub arguments: &'a [Value],
}

impl Call<'_> {
    fn text(&self, at: usize) -> Result<&str> {
        let value = &self.arguments[at];
        value.as_str().ok_or_else(|| {
            Error::argument(format!("{} is not a string", value.brief()), "put it in single quotes")
        })
    }

    /// A string is an instant if it reads as one, and otherwise a tag.
    fn point(&self, at: usize) -> Result<Point> {
        Point::parse(&self.arguments[at])
            .or_else(|error| self.text(at).map(|name| Point::Tag(Text::from(name))).or(Err(error)))
    }
}

fn history(call: &Call<'_>) -> Result<Table> {
    call.reader.history(call.text(0)?, None, None, None)?.to_table()
}

fn diff(call: &Call<'_>) -> Result<Table> {
    call.reader.diff(call.point(0)?, call.point(1)?, call.tiers)?.to_table()
}

fn search(call: &Call<'_>) -> Result<Table> {
    if !matches!(call.arguments[1], Value::Int(0..)) {
        return Err(Error::argument(
            format!("k cannot be {}", call.arguments[1].brief()),
            "give the number of hits",
        ));
    }
    call.text(0)?;
    let given: Map = ["query", "limit", "mode"].into_iter().zip(call.arguments.iter().cloned()).collect();
    let mut find = Find::parse(&mut Arguments::from(given))?;
    find.select.tiers = call.tiers;
    call.reader.find(&find)?.to_table()
}

impl std::fmt::Display for Function {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}({})", self.name, self.parameters.join(", "))
    }
}
