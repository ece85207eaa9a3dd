//! What each argument means, said once for the command's help and for the OpenAPI document.

use brainlake_profiles::Shape::{self, Any, Bool, Dict, Int, List, Number, Text, Texts};

/// One argument of a door.
#[derive(Clone, Copy)]
pub(crate) struct Param {
    pub name: &'static str,
    pub shape: Shape,
    pub required: bool,
    pub help: &'static str,
}

impl Param {
    pub(crate) const fn optional(name: &'static str, shape: Shape, help: &'static str) -> Self {
        Self { name, shape, required: false, help }
    }

    /// The argument that a word stands for. `!` after the word makes it required.
    pub(crate) fn of(word: &str) -> Self {
        let found = WORDS.binary_search_by_key(&word.trim_end_matches('!'), |entry| entry.0);
        let (sense, shape, help) = found.map_or(("", Any, ""), |at| WORDS[at]);
        Self { name: sense.split(':').next().unwrap_or(sense), shape, required: word.ends_with('!'), help }
    }
}

impl From<&brainlake_profiles::Param> for Param {
    fn from(&brainlake_profiles::Param { name, shape, required }: &brainlake_profiles::Param) -> Self {
        Self { name, shape, required, help: "" }
    }
}

pub(super) const TIERS: &str = "include_internal include_system";
/// What narrows a read that spans generations.
pub(super) const NARROW: &str = "where type subtype service include_internal include_system";
pub(super) const SELECT: &str = "where type subtype service connected include_internal include_system";

/// In order. What follows a colon tells two senses of one name apart.
#[rustfmt::skip]
const WORDS: &[(&str, Shape, &str)] = &[
    ("a", Any, "The first point: a generation, an ISO date or time, or a tag"),
    ("aggregate", Text, "Find among the groups of this defined aggregate"),
    ("allow_empty", Bool, "Let a snapshot be empty"),
    ("apply", Bool, "Retract what is found, where the default only counts it"),
    ("approximate", Bool, "Search the nearest partitions only"),
    ("as_of", Any, "Answer as of a generation, an ISO date or time, or a tag"),
    ("at", Any, "An instant: an ISO date or time, or epoch milliseconds"),
    ("at:load", Text, "Stamp the whole load with this ISO time"),
    ("atime", Any, "The time of access, as an instant"),
    ("b", Any, "The second point"),
    ("before", Any, "Give up the history before this point"),
    ("budget_ms", Int, "The longest that one page may take"),
    ("changes", Bool, "Give a row for each changed field, with its values before and after"),
    ("columns", Texts, "The only columns that become metadata"),
    ("confidence", Number, "How sure the writer is"),
    ("connected", Dict, "Keep the entities that a walk reaches, such as {\"from\": \"a\", \"depth\": 2}"),
    ("created_by", Any, "Who or what made the record"),
    ("csv", Dict, "How a CSV file is spelled, such as {\"delimiter\": \";\", \"skip\": 2}"),
    ("cursor", Text, "Go on from where an earlier page ended"),
    ("data", Any, "The record's content. An entity's is embedded unless a vector comes with it"),
    ("data:file", Text, "The file's contents, in its encoding"),
    ("depth", Int, "How many hops to walk"),
    ("direction", Text, "outgoing, incoming or both"),
    ("dry_run", Bool, "Give the report, and write nothing"),
    ("duplicates", Text, "For different rows with one id and time: error or last"),
    ("embed", Bool, "Whether a text's start is embedded, which by default it is"),
    ("encoding", Text, "How the contents are spelled: utf-8, the default, or base64"),
    ("end", Any, "The last point"),
    ("every", Text, "The step, such as 1h, 1d or 1mo"),
    ("evidence", Any, "What a relation rests on"),
    ("exclusive", Bool, "Take the state just before each time"),
    ("exclusive:file", Bool, "Refuse a path that is taken"),
    ("families", Texts, "The indexes that must be whole"),
    ("field", Text, "A metadata field"),
    ("fields", Texts, "Give only these fields, and the id"),
    ("file", Text, "A path, a glob or a URL, or - for standard input"),
    ("file:export", Text, "The path or s3:// URL of an export, ending in .jsonl, .jsonl.gz or .parquet"),
    ("follow", Bool, "Wait for new commits, which by default it does"),
    ("format", Text, "jsonl, jsonl.gz or parquet, if the file's name does not say"),
    ("from_generation", Int, "The first generation"),
    ("from_id", Text, "The entity that a relation leaves"),
    ("from_id:columns", Texts, "Load relations: the column or columns of the entity that each leaves"),
    ("from_prefix", Text, "Put before each of those ids"),
    ("gid", Int, "The group, or -1 to leave it"),
    ("group_by", List, "The fields to group by"),
    ("having", Dict, "A filter on the groups"),
    ("id", Text, "The id"),
    ("id:columns", Texts, "The column of ids, or the columns of a composite id"),
    ("id_prefix", Text, "Put before each id"),
    ("ids", Texts, "The ids"),
    ("if_at_generation", Int, "Refuse unless this is the newest generation"),
    ("if_exists", Text, "For an id that is taken: error, skip or merge"),
    ("if_exists:import", Text, "For an id that has other content: error, skip or replace"),
    ("if_rev", Int, "Refuse unless the record is at this revision"),
    ("include_content", Bool, "Include the contents of files"),
    ("include_internal", Bool, "Include the internal tier"),
    ("include_system", Bool, "Include the system tier"),
    ("include_vectors", Bool, "Include the vectors"),
    ("items", List, "The arguments of each call"),
    ("items:data", List, "The texts"),
    ("keys", Texts, "The providers"),
    ("kinds", Texts, "noun for entities, verb for relations"),
    ("late", Text, "For rows from before the newest commit: error, or rewrite to correct the past"),
    ("length", Int, "The most bytes to read"),
    ("limit", Int, "The most to give"),
    ("limit:export", Int, "Refuse an export of more entities than this"),
    ("limit:newest", Int, "Give only so many, the newest"),
    ("max_depth", Int, "The most hops"),
    ("meta", Dict, "Kept with the commit"),
    ("metadata", Dict, "The record's own fields"),
    ("metrics", Any, "Each metric by name, such as {\"total\": {\"op\": \"sum\", \"field\": \"amount\"}}. A list of them keeps its order"),
    ("missing", Text, "For a relation that lacks an end: error or skip"),
    ("mode", Text, "How a query ranks: hybrid, semantic or text"),
    ("mode:file", Int, "The permission bits"),
    ("mtime", Any, "The time of modification, as an instant"),
    ("n", Int, "How many instants"),
    ("name", Text, "The name"),
    ("node", Text, "An entity at either end"),
    ("nulls", Text, "What a null cell does to its key: clear or keep"),
    ("offset", Int, "How many to skip"),
    ("only", Texts, "provider, to leave out the walks of the data"),
    ("ops", List, "The operations, such as {\"op\": \"remove\", \"id\": \"a\"}"),
    ("order", Text, "asc or desc"),
    ("order_by", Text, "The field to order by"),
    ("overwrite", Bool, "Take the place of what is there"),
    ("params", Any, "The values of $1 or $name, as a JSON list or object"),
    ("path", Text, "A path in the brain's file system"),
    ("paths", Texts, "Several such paths"),
    ("point", Any, "A generation, an ISO date or time, or a tag"),
    ("points", Any, "How many moments, or a list of points"),
    ("prefix", Text, "Put before the name of each joined field"),
    ("query", Text, "Words to search for"),
    ("reason", Text, "Why"),
    ("rebuild", Texts, "The indexes to rebuild even if they are whole"),
    ("recursive", Bool, "Reach into folders, or make the missing ones"),
    ("removed", Text, "The column that is true where a row removes its id"),
    ("replace", Bool, "Move a tag that names another generation"),
    ("required", Bool, "Whether a subtype must be given, which by default it must"),
    ("retention", Text, "history or latest-only"),
    ("rows", List, "The rows, as objects"),
    ("scan", Int, "The most entities to examine"),
    ("service", Texts, "Only the records that these services wrote"),
    ("service:own", Text, "The service that writes"),
    ("since", Any, "The last point that is left out"),
    ("snapshot", Bool, "Also remove the records of these types that the rows lack"),
    ("sort", Text, "What to order by"),
    ("start", Any, "The first point"),
    ("subtype", Texts, "Only these subtypes"),
    ("subtype:own", Text, "The subtype"),
    ("subtype_column", Text, "The column of subtypes"),
    ("target", Text, "An empty folder or s3:// URL"),
    ("target:link", Text, "What the link leads to"),
    ("text", Text, "The query"),
    ("text:column", Text, "The column that becomes data, and is searched and embedded"),
    ("threshold", Number, "The least score"),
    ("time", Text, "The column of times"),
    ("time_format", Any, "How times are spelled, such as %d/%m/%Y or epoch_ms, or a JSON object by column"),
    ("timeout", Number, "The most seconds to wait"),
    ("timezone", Text, "The IANA zone of times that have no offset"),
    ("to", Any, "An entity's id, or a vector"),
    ("to:path", Text, "The new path"),
    ("to_generation", Int, "The last generation"),
    ("to_id", Text, "The entity that a relation reaches"),
    ("to_id:columns", Texts, "The column or columns of the entity that each relation reaches"),
    ("to_prefix", Text, "Put before each of those ids"),
    ("tolerance", Any, "How old a version may be, such as 2h"),
    ("type", Texts, "Only these types"),
    ("type:own", Text, "The type"),
    ("type_column", Text, "The column of types"),
    ("uid", Int, "The owner, or -1 to leave it"),
    ("unset", Texts, "The keys to drop"),
    ("until", Any, "The last point that is included"),
    ("value", Any, "The value"),
    ("values", List, "The values that are allowed"),
    ("vector", List, "A vector"),
    ("vector:column", Text, "The column of vectors"),
    ("verb_type", Texts, "Only relations of these types"),
    ("visibility", Text, "public or internal"),
    ("weight", Number, "How much the record counts"),
    ("where", Dict, "A filter, such as {\"status\": \"open\", \"priority\": {\"gte\": 3}}"),
    ("with", List, "Answer as if these operations had been committed"),
    ("with_file_types", Bool, "Describe each entry, where the default gives its name"),
    ("with_metadata", Bool, "Give each entry's metadata too"),
];
