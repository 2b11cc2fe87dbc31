//! Writes sentences and tables either for a terminal or as GitHub's Markdown.

use anstyle::Style;

use super::grid::{self, BOLD, Column, WARNING};
use super::human::printable;

#[derive(Clone, Copy, PartialEq)]
pub enum Markup {
    Terminal,
    Markdown,
}

impl Markup {
    /// A line that is short enough not to be wrapped, and a blank one.
    pub fn title(self, text: &str) -> String {
        match self {
            Self::Terminal => grid::styled(BOLD, text) + "\n\n",
            Self::Markdown => format!("### {}\n\n", escape(text)),
        }
    }

    pub fn paragraph(self, style: Style, text: &str) -> String {
        match self {
            Self::Terminal => grid::paragraph(style, text),
            Self::Markdown if style == BOLD => format!("**{}**\n\n", escape(text)),
            Self::Markdown if style == WARNING => format!("> {}\n\n", escape(text)),
            Self::Markdown => escape(text) + "\n\n",
        }
    }

    pub fn grid(self, keys: &[Column], columns: &[Column]) -> String {
        if self == Self::Terminal {
            return grid::grid(keys, columns);
        }
        let columns = Vec::from_iter(keys.iter().chain(columns).filter(|it| it.cells.iter().any(|it| !it.is_empty())));
        let line = |cell: &dyn Fn(&Column) -> String| {
            format!("| {} |\n", Vec::from_iter(columns.iter().map(|column| cell(column))).join(" | "))
        };
        let row = |index: usize| line(&|column| column.cells.get(index).map(|cell| escape(cell)).unwrap_or_default());
        let rule = line(&|column| if column.left { ":--" } else { "--:" }.into());
        let rows = columns.iter().map(|column| column.cells.len()).max().unwrap_or(0);
        [row(0), rule].into_iter().chain((1..rows).map(row)).collect::<String>() + "\n"
    }

    /// Text that was laid out for a terminal, and must keep its columns.
    pub fn verbatim(self, text: String) -> String {
        if self == Self::Terminal || text.is_empty() {
            return text;
        }
        let text = anstream::adapter::strip_str(&text).to_string();
        let fence = "`".repeat(3.max(1 + text.split(|c| c != '`').map(str::len).max().unwrap_or(0)));
        format!("{fence}text\n{}\n{fence}\n\n", text.trim_matches('\n'))
    }

    /// Sets the blocks that are not empty apart. In Markdown each ends with a blank line already.
    pub fn join(self, blocks: impl IntoIterator<Item = String>) -> String {
        let blocks = Vec::from_iter(blocks.into_iter().filter(|block| !block.is_empty()));
        blocks.join(if self == Self::Terminal { "\n" } else { "" })
    }
}

/// Keeps text from becoming markup, a link, or a mention of someone. What needs no escape gets none, since Markdown is
/// also read as it is.
fn escape(text: &str) -> String {
    let text = printable(text.trim_end());
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let is_in_word = before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric);
        let opens_list = after.is_empty() || after.starts_with([' ', '-']);
        let is_markup = match c {
            '\\' | '`' | '*' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '$' | '#' => true,
            '_' => !is_in_word,
            ':' => after.starts_with("//"),
            '-' | '+' => before.is_empty() && opens_list,
            '.' if before.ends_with("www") => true,
            '.' | ')' => !before.is_empty() && before.bytes().all(|byte| byte.is_ascii_digit()) && opens_list,
            _ => false,
        };
        escaped.extend(is_markup.then_some('\\'));
        if c == ' ' && before.trim_start().is_empty() {
            escaped += "&nbsp;"
        } else {
            escaped.push(c)
        }
        // GitHub finds mentions and references in the parsed text, where an escape has left no trace.
        escaped.extend(matches!(c, '@' | '#').then_some("<!-- -->"));
    }
    escaped
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::*;

    /// The text, and the elements around it.
    fn parse(markdown: &str) -> (String, Vec<Tag<'_>>) {
        let (mut text, mut tags) = (String::new(), Vec::new());
        for event in
            Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH)
        {
            match event {
                Event::Text(part) => text += &part.replace('\u{a0}', " "),
                Event::Start(tag) => tags.push(tag),
                Event::End(_) => {}
                other => assert_eq!(other, Event::InlineHtml("<!-- -->".into()), "{markdown}"),
            }
        }
        (text, tags)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 2000, ..Default::default() })]
        #[test]
        fn any_name_stays_text(name in "[ -/:-@\\[-`{-~a1é\n]{0,8}[!-/:-@\\[-`{-~a1]") {
            let (shown, markup) = (printable(&name), Markup::Markdown);
            let [plain, bold] = [Style::new(), BOLD].map(|style| markup.paragraph(style, &name));
            assert_eq!(parse(&plain), (shown.clone(), vec![Tag::Paragraph]));
            assert_eq!(parse(&bold), (shown.clone(), vec![Tag::Paragraph, Tag::Strong]));
            let table = markup.grid(&[Column::text("A", [&name], 99)], &[Column::numbers("B", ["1".into()])]);
            let (text, tags) = parse(&table);
            assert_eq!((text, tags.len()), (format!("AB{shown}1"), 7), "{table}");
            let lines = format!("{shown}\n```\n");
            assert_eq!(parse(&markup.verbatim(lines.clone())).0, lines);
        }
    }

    #[test]
    fn only_what_could_be_markup_is_escaped() {
        assert_eq!(escape("cpu_ns +1.5% (-2.0% .. 3%): ok"), "cpu_ns +1.5% (-2.0% .. 3%): ok");
        assert_eq!(escape("@all https://www.a"), r"@<!-- -->all https\://www\.a");
    }
}
