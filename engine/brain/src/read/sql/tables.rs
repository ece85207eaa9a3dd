//! What the names after `FROM` mean. Nothing else can be named, so no query reaches a file or a URL.

use std::{cell::Cell, sync::Arc};

use arrow::datatypes::Schema;
use brainlake_sql::{
    Error, ErrorKind, Generation, Input, RecordKind, Result, Scope, Text, Tiers, Value,
    dialect::{AS_OF_TIME, AS_OF_VERSION},
    system,
};
use brainlake_store::{
    Snapshot,
    scan::{CommitsTable, VersionsTable},
};
use datafusion::{
    catalog::{MemTable, TableProvider},
    datasource::{ViewTable, provider_as_source},
    error::Result as Outcome,
    logical_expr::{LogicalPlanBuilder, ident, lit},
    sql::TableReference,
};

use super::{
    Sql,
    functions::{Call, FUNCTIONS},
};
use crate::{Point, Reader, Table};

const OWN: [&str; 6] =
    ["entities", "relations", "entity_versions", "relation_versions", "commits", "touches"];

/// The schema in which every entity type has its table, whatever else has the name.
const TYPES: &str = "types";

type Provider = Arc<dyn TableProvider>;

pub(super) struct Tables<'a> {
    pub reader: &'a Reader,
    pub snapshot: &'a Snapshot,
    pub options: &'a Sql,
    /// The fields that the query names.
    pub named: Vec<String>,
    /// The oldest generation that it reads.
    pub oldest: Cell<Generation>,
}

fn refusal(message: String, help: impl Into<String>) -> Error {
    Error::new(ErrorKind::Sql, message, help)
}

pub(super) fn check_outside(tables: &[(String, Table)]) -> Result<()> {
    tables.iter().find(|(name, _)| OWN.contains(&&*name.to_lowercase())).map_or(Ok(()), |(name, _)| {
        Err(Error::argument(
            format!("{name:?} is a table of the brain"),
            "give the outside table another name",
        ))
    })
}

fn in_memory(Table { schema, batches }: &Table) -> Result<Provider> {
    Ok(Arc::new(MemTable::try_new(Arc::clone(schema), vec![batches.clone()])?))
}

impl Tables<'_> {
    fn outside(&self, name: &TableReference) -> Option<&Table> {
        let found =
            self.options.tables.iter().find(|(own, _)| name.schema().is_none() && own == name.table());
        found.map(|(_, table)| table)
    }

    pub(super) fn table(&self, name: &TableReference) -> Result<Provider> {
        self.outside(name).map_or_else(|| self.own(self.snapshot, name), in_memory)
    }

    fn own(&self, snapshot: &Snapshot, name: &TableReference) -> Result<Provider> {
        let versions = |kind, versions| self.versions(snapshot, kind, None, versions);
        let schema = name.schema().map(str::to_lowercase);
        match (name.catalog(), schema.as_deref(), &*name.table().to_lowercase()) {
            (None, None, "entities") => versions(RecordKind::Entity, false),
            (None, None, "relations") => versions(RecordKind::Relation, false),
            (None, None, table) if self.options.withhold_log && OWN.contains(&table) => {
                let message = format!("the table {table} lists the whole history, which is withheld");
                Err(refusal(message, "ask about one id with history(id), or read a table as of a point")
                    .with("withheld", table))
            }
            (None, None, "entity_versions") => versions(RecordKind::Entity, true),
            (None, None, "relation_versions") => versions(RecordKind::Relation, true),
            (None, None, "commits") => Ok(Arc::new(CommitsTable(snapshot.clone()))),
            (None, None, "touches") => Ok(Arc::new(self.touches(snapshot)?)),
            (None, None | Some(TYPES), _) if self.is_type(name.table()) => {
                self.versions(snapshot, RecordKind::Entity, Some(name.table()), false)
            }
            _ => Err(self.unknown(name)),
        }
    }

    fn scope(&self, generation: Generation, type_: Option<&str>) -> Scope {
        Scope {
            kind: RecordKind::Entity,
            generation,
            tiers: self.options.tiers,
            types: type_.map(|type_| vec![type_.into()]),
        }
    }

    /// A type that only comes later has an empty table, so that a query which runs now runs on any
    /// earlier generation too.
    fn is_type(&self, name: &str) -> bool {
        let ever = Scope { tiers: Tiers::ALL, ..self.scope(Generation::MAX, Some(name)) };
        self.snapshot.catalogue().traits(system::TYPE, &ever).is_some()
    }

    fn unknown(&self, name: &TableReference) -> Error {
        let (catalogue, scope) = (self.snapshot.catalogue(), self.scope(self.snapshot.generation(), None));
        let types = catalogue.types(&scope).take(20).map(|name| &**name);
        let outside = self.options.tables.iter().map(|(name, _)| &**name);
        let names: Vec<&str> = types.chain(outside).chain(OWN).collect();
        refusal(
            format!("there is no table {:?}", name.to_string()),
            format!("use one of {}. Outside data goes in the argument tables", names.join(", ")),
        )
    }

    fn versions(
        &self,
        snapshot: &Snapshot,
        kind: RecordKind,
        type_: Option<&str>,
        versions: bool,
    ) -> Result<Provider> {
        let scope = Scope { kind, ..self.scope(snapshot.generation(), type_) };
        Ok(Arc::new(VersionsTable::new(snapshot, scope, versions, &self.named)?))
    }

    /// The touch index, through the version tables so that it hides what they hide.
    fn touches(&self, snapshot: &Snapshot) -> Outcome<ViewTable> {
        let of = |kind: RecordKind| {
            let columns = [
                ident(system::ID).alias("id"),
                lit(kind.name()).alias("kind"),
                ident(system::GENERATION).alias("generation"),
            ];
            // DataFusion tells scans apart by their names.
            let name = format!("{}_versions_{}", kind.name(), snapshot.generation());
            LogicalPlanBuilder::scan(
                name,
                provider_as_source(self.versions(snapshot, kind, None, true)?),
                None,
            )?
            .project(columns)
        };
        Ok(ViewTable::new(of(RecordKind::Entity)?.union(of(RecordKind::Relation)?.build()?)?.build()?, None))
    }

    /// The table of a call, which may be one that stands for a time-travel clause.
    pub(super) fn call(&self, name: &str, arguments: &[Value]) -> Result<Provider> {
        if let (AS_OF_VERSION | AS_OF_TIME, [schema, Value::Str(table), point]) = (name, arguments) {
            let table = match schema.as_str() {
                Some(schema) => TableReference::partial(schema, &**table),
                None => TableReference::bare(&**table),
            };
            return self.as_of(&table, name, point);
        }
        let named = FUNCTIONS.iter().filter(|function| function.name.eq_ignore_ascii_case(name));
        let Some(function) = named.min_by_key(|function| function.parameters.len() != arguments.len()) else {
            let known: Vec<String> = FUNCTIONS.iter().map(ToString::to_string).collect();
            return Err(refusal(
                format!("there is no table function {name}"),
                format!("use one of {}, range(n)", known.join(", ")),
            ));
        };
        if arguments.len() != function.parameters.len() {
            return Err(refusal(
                format!("{name} was given {} arguments", arguments.len()),
                format!("call it as {function}"),
            ));
        }
        let call = Call {
            reader: &self.reader.at(self.snapshot.generation()),
            tiers: self.options.tiers,
            arguments,
        };
        in_memory(&self.widened((function.call)(&call).map_err(|error| error.within(function))?))
    }

    /// An empty answer has no type to take its fields from, so it gets those that the query names.
    fn widened(&self, table: Table) -> Table {
        if !table.is_empty() || table.schema.index_of(system::TYPE).is_err() {
            return table;
        }
        let (catalogue, ever) = (self.snapshot.catalogue(), self.scope(Generation::MAX, None));
        let mut fields = table.schema.fields().to_vec();
        for name in self.named.iter().filter(|name| !system::is_reserved(name)) {
            if fields.iter().all(|field| field.name() != name) {
                let shape = catalogue.traits(name, &ever).unwrap_or_default().shape();
                fields.push(Input::Field(name.as_str().into(), shape).field(name).into());
            }
        }
        Table { schema: Arc::new(Schema::new(fields)), batches: Vec::new() }
    }

    fn as_of(&self, table: &TableReference, clause: &str, point: &Value) -> Result<Provider> {
        if self.outside(table).is_some() {
            return Err(refusal(
                format!("{clause} cannot apply to the outside table {table}"),
                "leave it out: only the brain's tables have a past",
            ));
        }
        let wrong = |help| Error::argument(format!("{clause} cannot take {}", point.brief()), help);
        let point = match (clause, point) {
            (AS_OF_VERSION, Value::Int(generation)) => Point::Generation(*generation),
            (AS_OF_VERSION, Value::Str(name)) => Point::Tag(Text::clone(name)),
            (AS_OF_VERSION, _) => return Err(wrong("give a generation or a tag. For an instant, write FOR SYSTEM_TIME AS OF")),
            _ => Point::Instant(Point::instant(point).map_err(|_| {
                wrong("give an instant, such as '2026-06-01T12:00:00Z'. For a generation or a tag, write VERSION AS OF")
            })?),
        };
        // A tag may be newer than what a view has read of the log.
        let generation = match &point {
            Point::Tag(_) => {
                self.reader.at(self.snapshot.generation()).read_declared(|now| point.resolve(now))
            }
            _ => point.resolve(self.snapshot),
        }?;
        self.oldest.set(self.oldest.get().min(generation));
        self.own(&self.snapshot.clone().at(generation), table)
    }
}
