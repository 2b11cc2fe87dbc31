//! Merges the options of `serve` from the command line and a TOML file.
//!
//! Each key is turned into the option of the same name, so the file supports every option and gets the same checks.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{CommandFactory, Parser};
use toml::de::{DeTable, DeValue};

use super::Args;
use crate::cli::{Cli, Command};
use crate::error::refuse;

/// One key of the file.
#[derive(PartialEq)]
struct Setting {
    /// As in "serve.toml:3: max_rows".
    place: String,
    /// The setting as command-line arguments.
    words: Vec<OsString>,
}

/// Calls `check` with the options of the command line, plus those of the file that it does not override. An error in
/// the file is reported with its line and key, whether `check` or the parser finds it.
pub fn load<T>(path: &Path, check: impl Fn(Args) -> Result<T>) -> Result<T> {
    let command_line: Vec<_> = std::env::args_os().collect();
    let text = crate::host::small_file::read(path, "configuration")?;
    let place = |offset: usize| format!("{}:{}", path.display(), 1 + text[..offset].matches('\n').count());
    let table = match DeTable::parse(&text) {
        Ok(table) => table.into_inner(),
        Err(error) => {
            let offset = text.floor_char_boundary(error.span().map_or(0, |span| span.start));
            let line = text[text[..offset].rfind('\n').map_or(0, |end| end + 1)..].lines().next().unwrap_or_default();
            let key: String = line.split('=').next().unwrap_or_default().trim().chars().take(64).collect();
            refuse!("{}: {key}: {}", place(offset), error.message())
        }
    };
    let mut reader = Reader { command_line: &command_line, place: &place, settings: Vec::new() };
    reader.read(&table, "")?;
    let settings = reader.settings;

    let without = |left_out: Option<&Setting>| {
        check(parse(&command_line, settings.iter().filter(|setting| Some(*setting) != left_out))?)
    };
    let error = match without(None) {
        Ok(checked) => return Ok(checked),
        Err(error) => error.to_string(),
    };
    // Blame the key whose removal fixes the error or, failing that, changes it.
    let trials = settings.iter().rev().map(|setting| (without(Some(setting)).err().map(|e| e.to_string()), setting));
    match trials.filter(|(other, _)| other.as_ref() != Some(&error)).min_by_key(|(other, _)| other.is_some()) {
        Some((_, culprit)) => refuse!("{}: {error}", culprit.place),
        None => refuse!("{error}"),
    }
}

fn parse<'a>(command_line: &'a [OsString], settings: impl Iterator<Item = &'a Setting>) -> Result<Args> {
    match Cli::try_parse_from(command_line.iter().chain(settings.flat_map(|setting| &setting.words))) {
        Ok(Cli { command: Command::Serve(args), .. }) => Ok(*args),
        Ok(_) => unreachable!("the command line is that of serve"),
        Err(error) => {
            let message = error.to_string();
            let cause = message.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
            refuse!("{}", cause.replace("\n ", ""))
        }
    }
}

struct Reader<'a> {
    command_line: &'a [OsString],
    place: &'a dyn Fn(usize) -> String,
    settings: Vec<Setting>,
}

impl Reader<'_> {
    /// The key `endpoint` of the table `otlp` is `--otlp-endpoint`.
    fn read(&mut self, table: &DeTable, prefix: &str) -> Result<()> {
        let cli = Cli::command();
        let matches = cli.clone().try_get_matches_from(self.command_line)?;
        let (Some(serve), Some(given)) = (cli.find_subcommand("serve"), matches.subcommand_matches("serve")) else {
            unreachable!("the command line is that of serve")
        };
        let options = || {
            let named = serve.get_arguments().filter_map(|option| Some((option.get_long()?.replace('-', "_"), option)));
            named.filter(|(name, _)| !["config", "check"].contains(&name.as_str()))
        };
        for (key, value) in table {
            let name = format!("{prefix}{}", key.get_ref()).replace('-', "_");
            let place = format!("{}: {prefix}{}", (self.place)(key.span().start), key.get_ref());
            let option = options().find(|(known, _)| *known == name.replace('.', "_"));
            match (option, value.get_ref()) {
                (None, DeValue::Table(table)) if prefix.is_empty() => self.read(table, &format!("{name}."))?,
                (None, _) => match crate::text::closest(&name, options().map(|(known, _)| known)) {
                    Some(known) => refuse!("{place}: no such key; did you mean {known}?"),
                    None => refuse!("{place}: no such key; the keys are the options of `slicestat serve --help`"),
                },
                (Some((_, option)), value) => {
                    let words = match words(option, value) {
                        Ok(words) => words,
                        Err(fix) => refuse!("{place}: {fix}"),
                    };
                    if !is_overridden(option, serve, given) {
                        self.settings.push(Setting { place, words });
                    }
                }
            }
        }
        Ok(())
    }
}

/// Whether the command line has the option, or one that rules it out.
fn is_overridden(option: &clap::Arg, serve: &clap::Command, given: &clap::ArgMatches) -> bool {
    let excludes = |a: &clap::Arg, b: &clap::Arg| serve.get_arg_conflicts_with(a).contains(&b);
    let is_given = |other: &&clap::Arg| given.value_source(other.get_id().as_str()) == Some(ValueSource::CommandLine);
    let mut given = serve.get_arguments().filter(is_given);
    given.any(|other| other == option || excludes(other, option) || excludes(option, other))
}

fn words(option: &clap::Arg, value: &DeValue) -> Result<Vec<OsString>, &'static str> {
    let flag = format!("--{}", option.get_long().unwrap_or_default());
    let text = |value: &DeValue| match value {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Integer(number) => Ok(number.to_string()),
        DeValue::Float(number) => Ok(number.to_string()),
        _ => Err("write text in quotes, or a number"),
    };
    let texts: Result<Vec<_>, _> = match (option.get_action(), value) {
        (clap::ArgAction::SetTrue, DeValue::Boolean(is_on)) => return Ok(Vec::from_iter(is_on.then(|| flag.into()))),
        (clap::ArgAction::SetTrue, _) => Err("write true or false, without quotes"),
        (clap::ArgAction::Append, DeValue::Array(items)) => items.iter().map(|item| text(item.get_ref())).collect(),
        (_, DeValue::Array(_)) => Err("write one value, not a list"),
        _ => text(value).map(|text| vec![text]),
    };
    Ok(texts?.into_iter().map(|text| format!("{flag}={text}").into()).collect())
}
