//! Health, repair and diagnostics.

use std::collections::BTreeMap;

use arrow::{array::AsArray, datatypes::Int64Type};
use brainlake_sql::{Error, ErrorKind, Result, Tiers, Value};
use brainlake_store::{
    Place,
    health::{
        Health, HistoryCounters, MaintenanceDebt, OrphanReceipt, RelationDuplicates, Repair, RepairReport,
        Serving, StoreFacts, TouchIndexStatus,
    },
};
use serde::Serialize;

use crate::{Brain, Sql};

/// An answer that is plain data.
pub trait Report {
    /// Its JSON, with camelCase names and epoch milliseconds.
    fn to_json(&self) -> String;
}

impl<T: Serialize> Report for T {
    fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// Where a part of the engine comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// It is built in, and has nothing to fall back to.
    Native,
    /// It was chosen when the brain was opened.
    Caller,
    /// None was chosen, so the engine's own stands in.
    Default,
    /// The handle has none.
    None,
}

/// A part of the engine.
#[derive(Clone, Debug, Serialize)]
pub struct Provider {
    /// Where it comes from.
    pub source: Origin,
    /// What it is.
    pub name: String,
}

/// What a handle is, and what it is made of.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnostics {
    /// The version of brainlake.
    pub version: &'static str,
    /// As [`contract_version`](crate::contract_version) gives it.
    pub contract_version: u32,
    /// Where the brain is.
    pub url: String,
    /// What the handle knows of it.
    #[serde(flatten)]
    pub store: StoreFacts,
    /// By the keys that [`Brain::require_providers`] takes.
    pub providers: BTreeMap<&'static str, Provider>,
}

/// SQL spills, so this holds within the memory limit however many relations there are.
const DUPLICATES: &str = r#"
    SELECT CAST(coalesce(sum(n), 0) AS BIGINT) AS relations,
        count(CASE WHEN n > 1 THEN 1 END) AS shared,
        CAST(coalesce(sum(CASE WHEN n > 1 THEN n END), 0) AS BIGINT) AS duplicated
    FROM (
        SELECT count(*) AS n FROM relations
        GROUP BY "system.sourceId", "system.targetId", "system.verb", "system.subtype"
    )"#;

impl Brain {
    /// Grades each named condition of the brain. It lists files, and scans no data.
    pub fn health(&self) -> Result<Health> {
        self.store().health()
    }

    /// Whether the brain is open, and [`Brain::health`] says that it is serving.
    pub fn is_ready(&self) -> Result<bool> {
        self.store().is_ready()
    }

    /// Returns once the brain is serving and the named indexes are whole, or refuses with the reason.
    pub fn when_serving(&self, serving: &Serving) -> Result<()> {
        self.store().when_serving(serving)
    }

    /// Finds the damaged indexes and rebuilds them, while reads and writes go on. Closing stops it.
    pub fn repair_index(&self, repair: &Repair) -> Result<RepairReport> {
        self.store().repair(repair, || self.relation_duplicates())
    }

    fn relation_duplicates(&self) -> Result<RelationDuplicates> {
        let view = self.now()?;
        let table = view.sql(DUPLICATES, &Sql { tiers: Tiers::ALL, ..Sql::default() })?;
        let count = |column: usize| {
            let cell = |batch: &arrow::array::RecordBatch| {
                batch.column(column).as_primitive_opt::<Int64Type>()?.values().first().copied()
            };
            table.batches.iter().find_map(cell).ok_or_else(|| Error::internal("a count gave no number"))
        };
        Ok(RelationDuplicates {
            generation: view.generation(),
            relations: count(0)?,
            groups: count(1)?,
            duplicated: count(2)?,
        })
    }

    /// Counts the entries of the touch index that no stored version bears out and, with `apply`,
    /// takes them out. The receipt is stored either way.
    pub fn retract_orphaned_index_ids(&self, apply: bool) -> Result<OrphanReceipt> {
        self.store().retract_orphans(apply, || self.stamp())
    }

    /// The run of that ceremony which this handle has in hand, or else the stored receipt.
    pub fn orphaned_index_ids_status(&self) -> Result<Option<OrphanReceipt>> {
        self.store().orphans_status()
    }

    /// The work that is owed on indexes and files.
    pub fn maintenance_debt(&self) -> Result<MaintenanceDebt> {
        self.store().maintenance_debt()
    }

    /// The touch index's part of [`Brain::maintenance_debt`].
    pub fn touch_index_status(&self) -> Result<TouchIndexStatus> {
        Ok(self.maintenance_debt()?.history.touch_index)
    }

    /// What this handle has read to answer for the histories of ids.
    pub fn history_counters(&self) -> Result<HistoryCounters> {
        self.store().history_counters()
    }

    /// Describes the handle. It loads no model.
    pub fn diagnostics(&self) -> Result<Diagnostics> {
        let store = self.store();
        let (facts, space) = (store.facts()?, store.known_space());
        let storage = match store.place() {
            Place::Folder(_) => "disk",
            Place::Memory => "memory",
            Place::Bucket(_) => "s3",
            Place::Store(_) => "object_store",
        };
        let cache = store.settings().cache_dir.as_ref().map(|cache| cache.path.to_string_lossy());
        let providers = [
            ("metadataIndex", (Origin::Native, "touch index")),
            ("graphIndex", (Origin::Native, "edge index")),
            ("textIndex", (Origin::Native, "Lance inverted index")),
            ("vectorIndex", (Origin::Native, "Lance IVF")),
            ("storage", (Origin::Native, storage)),
            ("embeddings", self.embedding().origin(space.as_deref())),
            (
                "clock",
                if self.has_clock() { (Origin::Caller, "function") } else { (Origin::Default, "system") },
            ),
            ("diskCache", cache.as_deref().map_or((Origin::None, ""), |path| (Origin::Caller, path))),
        ];
        Ok(Diagnostics {
            version: env!("CARGO_PKG_VERSION"),
            contract_version: crate::contract_version(),
            url: self.url().into(),
            store: facts,
            providers: providers
                .map(|(key, (source, name))| (key, Provider { source, name: name.into() }))
                .into(),
        })
    }

    /// Refuses if any of these providers is missing, or fell back to the engine's default.
    pub fn require_providers(&self, keys: &[impl AsRef<str>]) -> Result<()> {
        let (providers, mut lacking) = (self.diagnostics()?.providers, Vec::new());
        for key in keys.iter().map(AsRef::as_ref) {
            let provider = providers.get(key).ok_or_else(|| {
                let known = providers.keys().copied().collect::<Vec<_>>().join(", ");
                Error::argument(
                    format!("there is no provider {}", Value::from(key).brief()),
                    format!("give some of {known}"),
                )
            })?;
            lacking.extend(matches!(provider.source, Origin::Default | Origin::None).then_some(key));
        }
        if lacking.is_empty() {
            return Ok(());
        }
        let error = Error::new(
            ErrorKind::ProviderRequired,
            format!("no provider was chosen for {}", lacking.join(", ")),
            "open the brain with your own embedder, clock or cache_dir",
        );
        Err(error.with("keys", Value::List(lacking.into_iter().map(Value::from).collect())))
    }
}
