//! The kinds of accord, and the moves between their statuses.

/// What an accord is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A matter that its parties talk through in rounds.
    Thread,
    /// A choice that is put to its owners, with a recommendation.
    Decision,
    /// Work that its owners are to do.
    Action,
    /// A standing instruction from its owner to its parties.
    Mandate,
}

impl Kind {
    pub(super) const ALL: [Self; 4] = [Self::Thread, Self::Decision, Self::Action, Self::Mandate];

    /// How it is stored.
    pub fn name(self) -> &'static str {
        ["thread", "decision", "action", "mandate"][self as usize]
    }

    pub(super) fn first_status(self) -> Status {
        [Status::Open, Status::Proposed, Status::Open, Status::Active][self as usize]
    }

    /// The statuses that may follow one.
    pub fn moves(self, from: Status) -> &'static [Status] {
        use Status::*;
        match (self, from) {
            (Self::Thread, Open) => &[Resolved],
            (Self::Thread, Resolved) => &[Open],
            (Self::Decision, Proposed) => &[Decided, Withdrawn],
            (Self::Decision, Decided) => &[Superseded],
            (Self::Action, Open) => &[Started, Blocked, Done, Cancelled],
            (Self::Action, Started) => &[Blocked, Done, Cancelled],
            (Self::Action, Blocked) => &[Started, Cancelled],
            (Self::Mandate, Active) => &[Suspended, Revoked],
            (Self::Mandate, Suspended) => &[Active, Revoked],
            _ => &[],
        }
    }
}

/// Where an accord stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "Kind::moves says which kinds have each")]
pub enum Status {
    Open,
    Resolved,
    Proposed,
    Decided,
    Withdrawn,
    Superseded,
    Started,
    Blocked,
    Done,
    Cancelled,
    Active,
    Suspended,
    Revoked,
}

impl Status {
    pub(super) const NAMED: [(&'static str, Self); 13] = [
        ("OPEN", Self::Open),
        ("RESOLVED", Self::Resolved),
        ("PROPOSED", Self::Proposed),
        ("DECIDED", Self::Decided),
        ("WITHDRAWN", Self::Withdrawn),
        ("SUPERSEDED", Self::Superseded),
        ("STARTED", Self::Started),
        ("BLOCKED", Self::Blocked),
        ("DONE", Self::Done),
        ("CANCELLED", Self::Cancelled),
        ("ACTIVE", Self::Active),
        ("SUSPENDED", Self::Suspended),
        ("REVOKED", Self::Revoked),
    ];

    /// How it is stored.
    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::NAMED.iter().find(|(known, _)| *known == name).map(|(_, status)| *status)
    }

    /// Whether a move to it sets something aside, and so must say why.
    pub(super) fn needs_reason(self) -> bool {
        use Status::*;
        matches!(self, Withdrawn | Superseded | Blocked | Cancelled | Suspended | Revoked)
    }
}
