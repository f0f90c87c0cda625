//! Command lines as people type them, and their errors on one line.

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{ArgMatches, Command, FromArgMatches};

use crate::{Error, Result, refused};

/// Choices in any letter case, and negative numbers as values, so that their error says what is wrong.
pub fn lenient(command: Command) -> Command {
    command.mut_args(|arg| match arg.get_action().takes_values() {
        true => arg.ignore_case(true).allow_negative_numbers(true),
        false => arg,
    })
}

/// The name of a pattern or an option, however it was typed.
pub fn canonical(name: &str) -> String {
    name.trim().to_lowercase().replace(['_', ' '], "-")
}

/// The command line without stray white space, with names in their canonical form.
pub fn tidy(words: impl Iterator<Item = OsString>) -> Result<Vec<String>> {
    let tidy = |(index, word): (usize, OsString)| {
        let word = word
            .into_string()
            .map_err(|word| refused!("{} is not UTF-8; rename it", word.display()))?;
        let word = word.trim();
        Ok(match word.split_once('=').unwrap_or((word, "")) {
            (name, _) if name.starts_with("--") => canonical(name) + &word[name.len()..],
            _ if index == 1 && !word.starts_with('-') => canonical(word),
            _ => word.to_owned(),
        })
    };
    // A script saved on Windows ends its lines in a word that is only a carriage return.
    words.filter(|word| word != "\r").enumerate().map(tidy).collect()
}

/// Clap's message on one line, without its usage block.
pub fn usage(error: &clap::Error) -> Error {
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let paragraphs =
        paragraphs.take_while(|text| !text.starts_with("Usage:") && !text.starts_with("For more"));
    let sentences: Vec<_> =
        paragraphs.map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let has_fix = sentences.len() > 1
        || matches!(error.kind(), ErrorKind::ValueValidation | ErrorKind::InvalidValue);
    refused!("{}{}", sentences.join("; "), if has_fix { "" } else { "; see --help" })
}

pub fn read<T: FromArgMatches>(matches: &ArgMatches) -> Result<T> {
    T::from_arg_matches(matches).map_err(|error| usage(&error))
}
