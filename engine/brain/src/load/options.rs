//! The arguments of a load.

use brainlake_sql::{Arguments, Error, Map, RecordKind, Result, Stamp, Text, time};

use crate::{
    Point, Reading, SourceOptions,
    write::{check_name, settle},
};

/// How one source's rows become entities or, with `ends`, relations.
#[derive(Clone, Debug, Default)]
pub struct Load {
    /// The column of ids, or the columns of a composite id. Without any, each row gets a minted id.
    pub id: Vec<Text>,
    /// Put before each id.
    pub id_prefix: String,
    /// Makes the rows relations, which have no `id`.
    pub ends: Option<LoadEnds>,
    /// The type of every row. By default `thing`, or `relatedTo` for relations.
    pub type_: Option<Text>,
    /// The column of types.
    pub type_column: Option<Text>,
    /// The column of subtypes, which is null where there is none.
    pub subtype_column: Option<Text>,
    /// The columns that become metadata. By default, all that have no other role.
    pub columns: Option<Vec<Text>>,
    /// The column that becomes `data`. An entity's is embedded, unless its row has a vector.
    pub text: Option<Text>,
    /// The column of the entities' vectors.
    pub vector: Option<Text>,
    /// The column that says when each row was observed. Each millisecond becomes a generation.
    pub time: Option<Text>,
    /// The zone of naive times. By default UTC.
    pub timezone: Option<time::Tz>,
    /// The column that is true where a row removes its id.
    pub removed: Option<Text>,
    /// The stamp of a load without `time`. By default, now.
    pub at: Option<Stamp>,
    /// Also removes the records of the source's types that it lacks.
    pub snapshot: bool,
    /// Lets a snapshot be empty.
    pub allow_empty: bool,
    /// Makes a null cell leave its key alone, where it would drop it.
    pub keep_nulls: bool,
    /// Takes the last of different rows for one id and time, where they would be refused.
    pub last_duplicate: bool,
    /// How the source is spelled and reached.
    pub source: SourceOptions,
}

/// What, beside its type, tells one loaded relation from another.
#[derive(Clone, Debug, Default)]
pub struct LoadEnds {
    /// The column or columns of the source's id.
    pub from_id: Vec<Text>,
    /// Put before each of those.
    pub from_prefix: String,
    /// The column or columns of the target's id.
    pub to_id: Vec<Text>,
    /// Put before each of those.
    pub to_prefix: String,
    /// Leaves out the rows that lack an end, where they would be refused.
    pub skip_missing: bool,
}

/// What applies to a load as a whole, however many sources it has.
#[derive(Clone, Debug, Default)]
pub struct Loading {
    /// Corrects the past with late rows, where they would be refused.
    pub rewrite: bool,
    /// The `meta` of each new generation.
    pub meta: Option<Map>,
    /// Gives the report, and writes nothing.
    pub dry_run: bool,
}

/// A column that is not stored has a role. They are the id, a relation's two ends, the type, and these.
pub(super) mod role {
    pub(crate) const SUBTYPE: usize = 4;
    pub(crate) const TIME: usize = 5;
    pub(crate) const REMOVED: usize = 6;
    pub(crate) const COUNT: usize = 7;
}

fn refuse_first<const N: usize>(refusals: [(bool, &str, &str); N]) -> Result<()> {
    let refusal = refusals.into_iter().find(|refusal| refusal.0);
    refusal.map_or(Ok(()), |(_, message, help)| Err(Error::argument(message, help)))
}

/// The columns of an id, if it is given.
fn id_columns(given: &mut Arguments, name: &str) -> Result<Vec<Text>> {
    match given.texts(name)? {
        Some(columns) if columns.is_empty() => {
            Err(Error::argument(format!("{name} cannot be an empty list"), "name at least one column"))
        }
        columns => Ok(columns.unwrap_or_default()),
    }
}

impl Load {
    /// Takes the arguments of `load` or, for relations, of `load_relations`.
    pub fn parse(kind: RecordKind, given: &mut Arguments) -> Result<Self> {
        let prefix =
            |given: &mut Arguments, name| Ok::<_, Error>(given.text(name)?.unwrap_or_default().to_string());
        let named = match kind {
            RecordKind::Entity => Self {
                id: id_columns(given, "id")?,
                id_prefix: prefix(given, "id_prefix")?,
                vector: given.text("vector")?,
                ..Self::default()
            },
            RecordKind::Relation => {
                let ends = LoadEnds {
                    from_id: id_columns(given, "from_id")?,
                    from_prefix: prefix(given, "from_prefix")?,
                    to_id: id_columns(given, "to_id")?,
                    to_prefix: prefix(given, "to_prefix")?,
                    skip_missing: given
                        .choice("missing", &[("error", false), ("skip", true)])?
                        .unwrap_or(false),
                };
                Self { ends: Some(ends), ..Self::default() }
            }
        };
        Ok(Self {
            type_: given.text("type")?,
            type_column: given.text("type_column")?,
            subtype_column: given.text("subtype_column")?,
            columns: given.texts("columns")?,
            text: given.text("text")?,
            time: given.text("time")?,
            timezone: given.text("timezone")?.map(|zone| time::zone(&zone)).transpose()?,
            removed: given.text("removed")?,
            at: given.value("at").map(|at| Point::instant(&at)).transpose()?,
            snapshot: given.flag("snapshot")?,
            allow_empty: given.flag("allow_empty")?,
            keep_nulls: given.choice("nulls", &[("clear", false), ("keep", true)])?.unwrap_or(false),
            last_duplicate: given.choice("duplicates", &[("error", false), ("last", true)])?.unwrap_or(false),
            source: SourceOptions::parse(given)?,
            ..named
        })
    }

    /// What this load wants of its source.
    pub fn reading(&self) -> Reading {
        let names = self.roles().into_iter().take(role::TIME).flatten();
        Reading {
            options: self.source.clone(),
            texts: names.chain(&self.text).cloned().collect(),
            vector: self.vector.clone(),
            time: self.time.clone(),
            removed: self.removed.clone(),
            columns: self.columns.clone(),
            timezone: self.timezone,
            type_: self.only_type(),
        }
    }

    pub(super) fn kind(&self) -> RecordKind {
        if self.ends.is_some() { RecordKind::Relation } else { RecordKind::Entity }
    }

    pub(super) fn mints(&self) -> bool {
        self.id.is_empty() && self.ends.is_none()
    }

    fn default_type(&self) -> &'static str {
        ["thing", "relatedTo"][self.kind() as usize]
    }

    /// The type of every row, unless a column gives each its own.
    pub(super) fn only_type(&self) -> Option<Text> {
        self.type_column.is_none().then(|| self.type_.clone().unwrap_or_else(|| self.default_type().into()))
    }

    /// The columns of each [`role`].
    pub(super) fn roles(&self) -> [&[Text]; role::COUNT] {
        let [from, to] = self.ends.as_ref().map_or([&[][..]; 2], |ends| [&ends.from_id[..], &ends.to_id[..]]);
        [
            &self.id,
            from,
            to,
            self.type_column.as_slice(),
            self.subtype_column.as_slice(),
            self.time.as_slice(),
            self.removed.as_slice(),
        ]
    }

    pub(super) fn check(&self, loading: &Loading, now: Stamp) -> Result<()> {
        refuse_first([
            (
                self.mints() && (self.snapshot || self.time.is_some() || self.removed.is_some()),
                "snapshot, time and removed need id",
                "name the column of ids",
            ),
            (
                self.ends.as_ref().is_some_and(|ends| ends.from_id.is_empty() || ends.to_id.is_empty()),
                "relations need from_id and to_id",
                "name the columns of their two ends",
            ),
            (
                self.ends.is_some() && !(self.id.is_empty() && self.id_prefix.is_empty()),
                "the ids of relations are minted",
                "leave out id and id_prefix",
            ),
            (self.ends.is_some() && self.vector.is_some(), "a relation has no vector", "leave it out"),
            (
                self.snapshot && self.time.is_some(),
                "a snapshot cannot have a time column",
                "stamp the whole snapshot with at",
            ),
            (
                self.at.is_some() && self.time.is_some(),
                "at and time cannot both be given",
                "use time for a stamp on each row, or at for one on all",
            ),
            (
                self.type_.as_deref().is_some_and(|type_| type_ != self.default_type())
                    && self.type_column.is_some(),
                "type and type_column cannot both be given",
                "leave one out",
            ),
            (
                self.allow_empty && !self.snapshot,
                "allow_empty applies only to a snapshot",
                "leave it out, or add snapshot=True",
            ),
            (
                loading.rewrite && self.time.is_none(),
                "late=\"rewrite\" needs time",
                "name the column that says when each row was observed",
            ),
        ])?;
        self.type_.as_deref().map_or(Ok(()), |type_| check_name("type", type_))?;
        self.at.map_or(Ok(()), |at| super::rows::check_past(at, now))
    }
}

impl Loading {
    /// Takes the arguments `late`, `meta` and `dry_run`.
    pub fn parse(given: &mut Arguments) -> Result<Self> {
        Ok(Self {
            rewrite: given.choice("late", &[("error", false), ("rewrite", true)])?.unwrap_or(false),
            meta: given.dict("meta")?,
            dry_run: given.flag("dry_run")?,
        })
    }

    pub(super) fn check(&mut self) -> Result<()> {
        self.meta.as_mut().map_or(Ok(()), settle)
    }
}
