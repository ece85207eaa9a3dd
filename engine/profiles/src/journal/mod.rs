//! Durable messages between addressable actors, called neurons, compatible with DigitalBrain's wire
//! contracts.
//!
//! [`send`] appends a [`Delivery`] to its caller's outgoing journal and leaves a row in the outbox.
//! [`drain`] moves it into each receiver's incoming journal, which [`read`] pages through. A payload
//! must fit a [`Contract`]. Every refusal is named `JournalError`, and its fact `code` says which.
//!
//! ```
//! use brainlake::{Brain, Map, Options};
//! use brainlake_profiles::journal::{self, Contract, Field, JournalKind, Message, NeuronId};
//!
//! let brain = Brain::open("memory://", Options::default())?;
//! let fields = vec![Field::required(0, "text", "string")];
//! journal::register_contract(&brain, &Contract::new("chat.said", fields))?;
//!
//! let (ada, bot): (NeuronId, NeuronId) = ("user:dev/ada".parse()?, "agent:dev/bot".parse()?);
//! let hello = Message::new(ada, vec![bot.clone()], "chat.said", Map::from_iter([("text", "hello")]));
//! let sent = journal::send(&brain, &hello, None)?;
//! assert_eq!(journal::drain(&brain, None, None, None)?.delivered, 1);
//!
//! let page = journal::read(&brain, &bot, JournalKind::Incoming, 0, None, None)?;
//! assert_eq!(page.delta[0].delivery, sent);
//! # Ok::<(), brainlake::Error>(())
//! ```

mod contract;
mod delivery;
mod doors;
mod drain;
mod envelope;
mod evolution;
mod head;
mod identity;
mod journals;
mod outbox;
mod payload;
mod registry;
mod send;

use brainlake::{Error, ErrorKind, Reader, Result, View};
pub use contract::{Contract, Field, Registered};
pub use delivery::{Delivery, Synapse, causes, flow, get};
pub use doors::drain_with;
pub use drain::{Drained, Handler, drain};
pub use evolution::Violation;
pub use identity::{
    ActorContext, CommandId, CorrelationId, NeuronId, OwnerId, PrincipalId, SynapseId, grain_type_of,
};
pub use journals::{Entry, JournalKind, Page, ResetSnapshot, read};
pub use outbox::{OutboxRow, Reason, abandoned, outbox};
pub use registry::{check_contract, contract, contracts, register_contract};
pub use send::{Message, send};

use crate::Profile;

/// The profile. Its first write declares it.
pub const PROFILE: Profile = Profile { name: "journal", version: 1, doors: doors::DOORS };

/// Why a call was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "docs/journal.md has the table")]
pub enum Code {
    InvalidIdentity,
    Forbidden,
    NotFound,
    CommandConflict,
    InvalidCursor,
    UnknownAlias,
    InvalidPayload,
    // The violations of a contract, in the order in which they are reported.
    InvalidContract,
    ReservedAlias,
    AliasRenamed,
    IdentityChanged,
    AliasRemoved,
    FieldIdChanged,
    FieldIdReused,
    FieldRemoved,
    FieldRequired,
    DefaultChanged,
}

impl Code {
    /// How it is spelled in an error's fact `code`.
    pub fn name(self) -> &'static str {
        self.meaning().0
    }

    fn meaning(self) -> (&'static str, ErrorKind) {
        use ErrorKind::{BadQueryParameter, EntityExists, EntityNotFound, RevisionConflict};
        match self {
            Self::InvalidIdentity => ("invalid_identity", BadQueryParameter),
            Self::Forbidden => ("forbidden", ErrorKind::ReadOnly),
            Self::NotFound => ("not_found", EntityNotFound),
            Self::CommandConflict => ("command_conflict", EntityExists),
            Self::InvalidCursor => ("invalid_cursor", BadQueryParameter),
            Self::UnknownAlias => ("unknown_alias", EntityNotFound),
            Self::InvalidPayload => ("invalid_payload", BadQueryParameter),
            Self::InvalidContract => ("invalid_contract", BadQueryParameter),
            Self::ReservedAlias => ("reserved_alias", RevisionConflict),
            Self::AliasRenamed => ("alias_renamed", RevisionConflict),
            Self::IdentityChanged => ("identity_changed", RevisionConflict),
            Self::AliasRemoved => ("alias_removed", RevisionConflict),
            Self::FieldIdChanged => ("field_id_changed", RevisionConflict),
            Self::FieldIdReused => ("field_id_reused", RevisionConflict),
            Self::FieldRemoved => ("field_removed", RevisionConflict),
            Self::FieldRequired => ("field_required", RevisionConflict),
            Self::DefaultChanged => ("default_changed", RevisionConflict),
        }
    }

    fn error(self, message: impl Into<String>, help: impl Into<String>) -> Error {
        let (name, kind) = self.meaning();
        Error::new(kind, message, help).named("JournalError").with("code", name)
    }

    /// Makes a refused argument into this refusal.
    fn of(self, error: Error) -> Error {
        self.error(error.message(), error.help())
    }
}

/// One state for all the look-ups of a read, in a schema that this build knows.
fn pinned(reader: &Reader) -> Result<View> {
    let view = reader.now()?;
    PROFILE.is_declared(&view).map(|_| view)
}
