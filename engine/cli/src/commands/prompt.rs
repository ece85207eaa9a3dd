//! `brainlake sql` with no query: a prompt, or a script on standard input.

use std::io::{self, IsTerminal, Write};

use brainlake::{Error, Result};
use datafusion::sql::sqlparser::{
    dialect::GenericDialect,
    tokenizer::{Token, Tokenizer},
};
use rustyline::{Config, DefaultEditor, config::Behavior, error::ReadlineError};

use super::{Printer, complain};
use crate::{output::Format, terminal::Terminal};

const HISTORY: &str = ".brainlake_history";

/// The queries that end in a semicolon, and what follows them unless that is blank.
fn split(text: &str) -> (Vec<String>, Option<String>) {
    let mut tokens = Vec::new();
    let dialect = GenericDialect {};
    let is_whole = Tokenizer::new(&dialect, text).tokenize_with_location_into_buf(&mut tokens).is_ok();
    // A token knows its line and column, which count characters from 1.
    let mut places = text.char_indices().scan((1, 1), |(line, column), (at, letter)| {
        let here = (*line, *column, at);
        (*line, *column) = if letter == '\n' { (*line + 1, 1) } else { (*line, *column + 1) };
        Some(here)
    });
    let (mut queries, mut start, mut has_words) = (Vec::new(), 0, false);
    for token in tokens {
        match (token.token, token.span.start) {
            (Token::SemiColon, place) => {
                let end = places.find(|here| (here.0, here.1) == (place.line, place.column));
                let Some((.., end)) = end else { break };
                queries.extend(std::mem::take(&mut has_words).then(|| text[start..end].trim().to_owned()));
                start = end + 1;
            }
            (Token::Whitespace(_), _) => {}
            _ => has_words = true,
        }
    }
    (queries, (has_words || !is_whole).then(|| text[start..].to_owned()))
}

fn unread(cause: impl std::fmt::Display) -> Error {
    Error::argument(format!("standard input could not be read: {cause}"), "give the queries as UTF-8 text")
}

pub(super) fn run(
    printer: &mut Printer,
    mut query: impl FnMut(String, &mut Printer) -> Result<()>,
) -> Result<()> {
    if !io::stdin().is_terminal() {
        let (mut queries, last) =
            split(io::read_to_string(io::stdin()).map_err(unread)?.trim_start_matches('\u{feff}'));
        queries.extend(last);
        if queries.len() > 1 && printer.format == Format::Parquet {
            return Err(Error::argument("a Parquet file holds one answer", "give one query"));
        }
        Terminal::install()?;
        return queries.into_iter().try_for_each(|text| query(text, printer));
    }
    Terminal::install()?;
    let config = Config::builder().behavior(Behavior::PreferTerm).build();
    let (mut editor, history) = (DefaultEditor::with_config(config).map_err(unread)?, std::env::home_dir());
    let (history, mut typed) = (history.map(|home| home.join(HISTORY)), String::new());
    // A prompt works without its history.
    drop(history.as_ref().map(|file| editor.load_history(file)));
    drop(writeln!(
        io::stderr(),
        "End a query with a semicolon, such as: select * from entities limit 5;  Ctrl-D leaves."
    ));
    while !printer.is_closed() {
        match editor.readline(if typed.is_empty() { "sql> " } else { "...> " }) {
            Ok(line) if typed.is_empty() && ["exit", "quit"].contains(&line.trim().trim_end_matches(';')) => {
                break;
            }
            Ok(line) => typed.extend([&line, "\n"]),
            Err(ReadlineError::Interrupted) => typed.clear(),
            Err(ReadlineError::Eof) => break,
            Err(cause) => return Err(unread(cause)),
        }
        let (queries, rest) = split(&typed);
        typed = rest.unwrap_or_default();
        for text in queries {
            drop(editor.add_history_entry(format!("{text};")));
            drop(history.as_ref().map(|file| editor.append_history(file)));
            Terminal::resume();
            if let Err(error) = query(text, printer) {
                complain(&error);
                break;
            }
        }
    }
    Ok(())
}
