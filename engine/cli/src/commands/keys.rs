//! `brainlake key`.

use brainlake::{Result, Value};
use clap::{Arg, ArgMatches, Command};

use super::{Opening, Printer, flags::text, serve::brains_flag};
use crate::{
    host::{Grant, Keys, Root},
    output::{Answer, Format, table},
};

pub(super) fn command() -> Command {
    let verb = |name, about| {
        Command::new(name).about(about).arg(brains_flag()).arg(Opening::storage_flag()).args(Printer::flags())
    };
    let brain = Arg::new("brain").value_name("BRAIN").help("The brain's name");
    let scope = Arg::new("scope").long("scope").value_name("SCOPE").value_parser(["read", "write"]);
    Command::new("key")
        .about("Mint, list and revoke the keys of a host's brains")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands([
            verb("mint", "Make a key for one brain, and print it this once")
                .arg(brain.clone().required(true))
                .arg(scope.default_value("read").help("A write key also reads"))
                .arg(Arg::new("label").long("label").value_name("TEXT").help("What the key is for")),
            verb("list", "List the keys, without their secrets").arg(brain),
            verb("revoke", "End a key at once")
                .arg(Arg::new("id").value_name("ID").required(true).help("The key's id, or the key itself")),
        ])
}

pub(super) fn run(matches: &ArgMatches, printer: &mut Printer) -> Result<()> {
    let Some((verb, matches)) = matches.subcommand() else { return Ok(()) };
    let keys = Keys::new(&Root::parse(text(matches, "brains"), &Opening::storage_options(matches))?)?;
    let optional = |name| matches.get_one::<String>(name).map(String::as_str);
    match verb {
        "mint" => {
            let grant =
                Grant { brain: text(matches, "brain").into(), writes: text(matches, "scope") == "write" };
            let (id, key) = keys.mint(&grant, optional("label"))?;
            if matches!(printer.format, Format::Table { .. }) {
                return printer.put(format!("{key}\n").as_bytes());
            }
            let row = [id, key, grant.brain.to_string(), grant.scope().into()].map(Value::from).into();
            printer.print(Answer::Row(table(&["id", "key", "brain", "scope"], [row])?))
        }
        "list" => printer.print(keys.list(optional("brain"))?.into()),
        _ => keys.revoke(text(matches, "id")),
    }
}
