//! The commands that are doors.

use brainlake::{Error, Map, Result};
use brainlake_profiles::Shape;
use clap::{Arg, ArgMatches};

use super::{Opening, Printer, flags};
use crate::doors::{Door, Param};

pub(super) struct Command {
    pub name: &'static str,
    about: &'static str,
    /// The door whose arguments it takes.
    door: &'static str,
    /// Those that follow the URL, in order. Any after the first `required` may be left out.
    positional: &'static [&'static str],
    required: usize,
    /// A flag that leads through another door.
    detour: Option<(Param, &'static str)>,
}

/// A door, and what to call it with.
pub(super) struct Invocation {
    pub door: &'static Door,
    pub arguments: Map,
}

const fn command(
    name: &'static str,
    door: &'static str,
    (positional, required): (&'static [&'static str], usize),
    about: &'static str,
) -> Command {
    Command { name, about, door, positional, required, detour: None }
}

const NONE: (&[&str], usize) = (&[], 0);

const DELETE: Param = Param::optional("delete", Shape::Bool, "Drop the tag");
const BEFORE: Param =
    Param::optional("history_before", Shape::Any, "Give up the history before this point, for good");

#[rustfmt::skip]
pub(super) const COMMANDS: [Command; 21] = [
    command("load", "load_file", (&["file"], 1), "Load CSV, JSON, Parquet or Arrow files, atomically"),
    command("get", "get", (&["id"], 1), "Show one entity"),
    command("find", "find", (&["query"], 0), "List the entities that match, or search them"),
    command("count", "count", NONE, "Count the entities that match"),
    command("related", "related", (&["node"], 0), "List relations"),
    command("sql", "sql", (&["text"], 0), "Run a query, or read queries from a prompt or standard input"),
    command("history", "history", (&["id"], 1), "List the versions of an id, oldest first"),
    command("diff", "diff", (&["a", "b"], 1), "Compare two points, or one with the newest"),
    command("timeline", "timeline", NONE, "Give an aggregate as of each of many moments"),
    command("log", "transaction_log", NONE, "List the commits, newest first"),
    Command {
        detour: Some((DELETE, "untag")),
        ..command("tag", "tag", (&["name", "point"], 0), "Name a point, or with no name list the tags")
    },
    command("revert", "revert", (&["point"], 1), "Restore the state at a point, as a new generation"),
    command("info", "info", NONE, "Say what a brain holds"),
    command("schema", "schema", NONE, "List the fields, with their types"),
    command("health", "health", NONE, "Grade each condition of a brain, and fail if it is not healthy"),
    command("verify", "verify", NONE, "Check every checksum"),
    command("repair", "repair_index", NONE, "Rebuild damaged indexes"),
    Command {
        detour: Some((BEFORE, "compact_history")),
        ..command("compact", "compact", NONE, "Merge files, which changes no answer")
    },
    command("persist", "persist_to", (&["target"], 1), "Write a sealed snapshot to an empty place"),
    command("export", "export", (&["file"], 1), "Write one state to a file that import reads back"),
    command("import", "import", (&["file"], 1), "Read an export back, as one generation"),
];

fn door(name: &str) -> Result<&'static Door> {
    Door::named(name).ok_or_else(|| Error::internal(format!("there is no door {name}")))
}

impl Command {
    fn params(&self) -> impl Iterator<Item = Param> {
        let own = Door::named(self.door).into_iter().flat_map(|door| door.params.iter().copied());
        own.filter(|param| param.name != "with").chain(self.detour.map(|(flag, _)| flag))
    }

    pub(super) fn flags(&self) -> impl Iterator<Item = Param> {
        self.params().filter(|param| !self.positional.contains(&param.name))
    }

    pub(super) fn to_clap(&self) -> clap::Command {
        let url = Arg::new("url").value_name("URL").required(true).help("The brain's folder or s3:// URL");
        let positional = self.positional.iter().enumerate().filter_map(|(at, name)| {
            Some(
                flags::positional(&self.params().find(|param| param.name == *name)?)
                    .required(at < self.required),
            )
        });
        // An export's `--format` is that of its file.
        let printing = Printer::flags().filter(|flag| self.name != "export" || flag.get_id() == "json");
        clap::Command::new(self.name)
            .about(self.about)
            .arg(url)
            .args(positional)
            .args(self.flags().map(|param| flags::flag(&param)))
            .args(printing)
            .args(Opening::flags())
    }

    pub(super) fn invocation(&self, matches: &ArgMatches) -> Result<Invocation> {
        let mut arguments = flags::arguments(self.params(), matches);
        let name = match self.detour.and_then(|(flag, door)| Some((arguments.remove(flag.name)?, door))) {
            Some((point, "compact_history")) => {
                arguments.insert("before", point);
                "compact_history"
            }
            Some((_, door)) => door,
            None if self.name == "tag" && arguments.is_empty() => "tags",
            None => self.door,
        };
        Ok(Invocation { door: door(name)?, arguments })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_is_well_formed() {
        super::super::program().debug_assert();
        for command in super::COMMANDS {
            let names: Vec<_> = command.params().map(|param| param.name).collect();
            assert!(super::door(command.door).is_ok());
            assert!(command.positional.iter().all(|name| names.contains(name)), "{}", command.name);
        }
    }
}
