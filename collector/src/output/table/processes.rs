//! Lays out who the processes of a table are: their parents, times, exit statuses and arguments.

use std::collections::HashSet;

use unicode_width::UnicodeWidthStr;

use crate::output::grid::{Column, DIM, grid, room, shorten};
use crate::output::human::{self, printable};
use crate::report::{ProcessDetails, Report, Row};

/// The headings of [`detail_cells`].
pub const DETAILS: [&str; 4] = ["PPID", "STARTED", "ENDED", "EXIT"];

/// A block for the rows that have arguments or have failed. It is empty if none has.
pub fn processes(report: &Report) -> String {
    // The title has the status of a command that was alone.
    let is_alone = report.exit_status.is_some() && report.rows.len() == 1;
    let has_failed = |row: &Row| row.process.exit_status > Some(0) && !is_alone;
    let rows: Vec<_> = report.rows.iter().filter(|row| row.process.args.is_some() || has_failed(row)).collect();
    if rows.is_empty() {
        return String::new();
    }
    let mut columns = vec![
        Column::text("PROCESS", rows.iter().map(|row| row.name()), 24),
        Column::numbers("PID", rows.iter().map(|row| row.id().unwrap_or_default().to_string())).styled(DIM),
    ];
    let details: Vec<_> = rows.iter().map(|row| detail_cells(&row.process)).collect();
    for (index, heading) in DETAILS.into_iter().enumerate() {
        let cells = || details.iter().map(|cells| &cells[index]);
        columns.extend(cells().any(|cell| !cell.is_empty()).then(|| Column::numbers(heading, cells().cloned())));
    }

    let room = room(&columns);
    let lines: Vec<_> = rows.iter().map(|row| command_line(&row.process)).collect();
    let namesakes = |row: &Row| {
        let others = rows.iter().zip(&lines).filter(|(other, _)| other.name() == row.name());
        others.map(|(_, line)| line.clone()).take(MOST_NAMESAKES).collect::<Vec<_>>()
    };
    let briefs = rows.iter().zip(&lines).map(|(row, line)| brief(line, &namesakes(row), room));
    columns.extend(lines.iter().any(|line| !line.is_empty()).then(|| Column::text("ARGUMENTS", briefs, room)));
    format!("\n{}", grid(&[], &columns))
}

/// What is not known is empty.
pub fn detail_cells(process: &ProcessDetails) -> [String; DETAILS.len()] {
    let time = |ns: Option<u64>| ns.map(|ns| human::duration(ns as f64));
    let [ppid, status] = [process.ppid, process.exit_status.map(u32::from)].map(|it| it.map(|it| it.to_string()));
    [ppid, time(process.started_ns), time(process.ended_ns), status].map(Option::unwrap_or_default)
}

/// The arguments on one printable line, as `ps` shows them.
pub fn command_line(process: &ProcessDetails) -> String {
    let line = printable(&process.args.as_deref().unwrap_or_default().join(" "));
    if process.args_cut { line + "…" } else { line }
}

/// How many other command lines [`brief`] needs at most.
pub const MOST_NAMESAKES: usize = 20;

/// Fits a command line into `width`. It first leaves out the words that those of all its namesakes have too, so that
/// what tells it from them stays.
pub fn brief(line: &str, namesakes: &[String], width: usize) -> String {
    let others = namesakes.iter().filter(|other| !other.is_empty() && *other != line);
    let others: Vec<HashSet<_>> = others.map(|other| other.split(' ').collect()).collect();
    if line.width() <= width || others.is_empty() {
        return shorten(line, width);
    }
    let mut seen = HashSet::new();
    let mut is_telling = |word| seen.insert(word) && !others.iter().all(|other| other.contains(word));
    let mut words: Vec<_> = line.split(' ').map(|word| if is_telling(word) { word } else { "…" }).collect();
    words.dedup();
    shorten(&if words == ["…"] { line.into() } else { words.join(" ") }, width)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_keeps_what_tells_it_from_its_namesakes() {
        let line = |file: &str| format!("/usr/lib/gcc/cc1 -quiet -I include {file} -dumpbase {file} -O2 -fPIC -g");
        let lines = ["parse.c", "lex.c"].map(line);
        assert_eq!(brief(&lines[0], &lines, 20), "… parse.c …");
        assert_eq!(brief(&lines[0], &lines, 80), lines[0]);
        assert_eq!(brief(&lines[0], &lines[..1], 20), "/usr/l… -O2 -fPIC -g");
    }
}
