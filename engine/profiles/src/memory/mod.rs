//! An agent's memory: the gist of each turn of a conversation, and abstractions that stand for other
//! entities. Both keep their words in `data`, so the brain's embedder makes them searchable.
//!
//! The laws M1 to M8 are those of §17 of the Brainy contract.

mod abstraction;
mod turn;

pub use abstraction::{Abstracted, Abstraction, abstract_};
pub use turn::{Recorded, Speaker, TOKEN_BUDGET, Turn, turn};

use crate::{
    Call, Door, Param, Profile,
    Shape::{Dict, Int, Text, Texts},
};

/// The profile. A brain must declare it.
pub const PROFILE: Profile = Profile { name: "memory", version: 1, doors: DOORS };

const DOORS: &[Door] = &[
    Door {
        name: "turn",
        summary: "Records what one exchange of a conversation was about. Only asked, done and open may be left out.",
        params: &[
            // The door has refusals of its own for these three, so a binding must let it see their lack.
            Param::optional("conversation_id", Text),
            Param::optional("turn", Int),
            Param::optional("measured_tokens", Int),
            Param::required("gist", Text),
            Param::required("speaker", Text),
            Param::optional("asked", Text),
            Param::optional("done", Text),
            Param::optional("open", Text),
        ],
        call: Call::Write(|brain, given| turn(brain, &Turn::parse(given)?).map(Into::into)),
    },
    Door {
        name: "abstract",
        summary: "Writes a rollup and marks the entities that it absorbs, in one pinned transaction.",
        params: &[
            Param::required("absorbs", Texts),
            Param::required("text", Text),
            Param::optional("id", Text),
            Param::optional("metadata", Dict),
            Param::optional("generation", Int),
        ],
        call: Call::Write(|brain, given| abstract_(brain, &Abstraction::parse(given)?).map(Into::into)),
    },
];
