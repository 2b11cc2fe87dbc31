//! Matches a function's name, as a user writes it, against mangled symbols.

use cpp_demangle::DemangleOptions;

/// What the user wrote, prepared for comparison with many symbols.
pub(super) struct Query<'a> {
    text: &'a str,
    compact: String,
    /// A word that any mangled form must contain, which saves demangling the rest.
    word: &'a str,
}

impl<'a> Query<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, compact: compact(text), word: last_word(text) }
    }

    pub fn matches(&self, symbol: &str) -> bool {
        if symbol == self.text {
            return true;
        }
        if !symbol.contains(self.word) || is_fragment(symbol) {
            return false;
        }
        spellings(without_clone_suffix(symbol)).iter().any(|spelling| {
            let spelling = compact(spelling);
            spelling == self.compact || without_generics(&spelling) == self.compact
        })
    }

    /// The end of an error message: the symbols that the user may have meant, if any.
    pub fn suggest<'s>(&self, symbols: impl Iterator<Item = &'s str>) -> String {
        // A single typo leaves one half of the word intact.
        let word = self.word.to_ascii_lowercase();
        let (head, tail) = word.split_at(word.len() / 2);
        let related = symbols.filter(|symbol| !is_fragment(symbol)).filter(|symbol| {
            let symbol = symbol.to_ascii_lowercase();
            symbol.contains(head) || symbol.contains(tail)
        });
        let names = related.filter_map(|symbol| spellings(without_clone_suffix(symbol)).pop());
        let close = |name: &String| {
            let other = last_word(name).to_ascii_lowercase();
            other.contains(&word) || strsim::osa_distance(&other, &word) <= word.len() / 4 + 1
        };
        did_you_mean(self.text, names.filter(close))
    }
}

/// The end of an error message: the three of `names` nearest to `wanted`, if there are any.
pub(crate) fn did_you_mean(wanted: &str, names: impl Iterator<Item = String>) -> String {
    let ranked = crate::text::by_distance(wanted, names.collect::<std::collections::BTreeSet<_>>());
    let nearest: Vec<_> = ranked.iter().take(3).map(|(_, name)| format!("`{}`", name.escape_debug())).collect();
    if nearest.is_empty() { String::new() } else { format!("; nearest: {}", nearest.join(", ")) }
}

/// The ways to write a symbol, ending with the shortest.
fn spellings(symbol: &str) -> Vec<String> {
    let mut spellings = vec![symbol.to_owned()];
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        spellings.extend([rust.to_string(), format!("{rust:#}")]);
    } else if symbol.starts_with("_Z")
        && let Ok(cpp) = cpp_demangle::Symbol::new(symbol)
    {
        let full = DemangleOptions::new();
        let forms = [full, full.no_return_type(), full.no_return_type().no_params()];
        let forms = forms.iter().filter_map(|form| cpp.demangle_with_options(form).ok());
        spellings.extend(forms.map(|name| name.replace("[abi:cxx11]", "")));
    }
    spellings
}

/// Whether the compiler split this off a function, so that reaching it is not a call.
fn is_fragment(symbol: &str) -> bool {
    symbol.ends_with(".cold") || symbol.contains(".cold.") || symbol.contains(".part.")
}

/// Strips a symbol's version, and the suffix of a copy that the compiler specialised.
fn without_clone_suffix(symbol: &str) -> &str {
    let marks = ["@", ".constprop.", ".isra.", ".lto_priv.", ".llvm.", ".__uniq."];
    &symbol[..marks.iter().filter_map(|mark| symbol.find(mark)).min().unwrap_or(symbol.len())]
}

/// Strips the last type arguments: `<T>` in C++, `::<T>` in Rust, `[T]` in Go.
fn without_generics(name: &str) -> &str {
    let (open, close) = if name.ends_with(']') { ('[', ']') } else { ('<', '>') };
    let mut depth = 0;
    for (at, c) in name.char_indices().rev() {
        depth += i32::from(c == close) - i32::from(c == open);
        if depth <= 0 {
            return if c == open { name[..at].trim_end_matches("::") } else { name };
        }
    }
    name
}

/// The function's own identifier, or nothing where mangling may abbreviate it.
fn last_word(name: &str) -> &str {
    // Parameters follow an identifier. Any other bracket is part of the path, as in Go's `(*T)`.
    let opens_parameters = |at: &usize| name[..*at].ends_with(|c: char| c != '.' && c != ':');
    let parameters = name.match_indices('(').map(|(at, _)| at).find(opens_parameters);
    let name = without_generics(&name[..parameters.unwrap_or(name.len())]);
    let mut words = name.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let word = words.next().unwrap_or_default();
    if name.contains("operator") || name.starts_with("std::") { "" } else { word }
}

fn compact(name: &str) -> String {
    name.split_whitespace().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_matches_the_symbols_that_are_calls_of_it() {
        for (query, symbol, expected) in [
            ("serve", "serve", true),
            ("serve", "serve_all", false),
            ("serve", "serve.constprop.0", true),
            ("serve", "serve@@LIB_1.0", true),
            ("serve", "serve.cold", false),
            ("serve", "serve.part.0.isra.0", false),
            ("serve.cold", "serve.cold", true),
            ("geo::area", "_ZN3geo4areaEi", true),
            ("geo::area(int)", "_ZN3geo4areaEi", true),
            ("geo::area(int)", "_ZN3geo4areaEd", false),
            ("geo::area(int,char const *)", "_ZN3geo4areaEiPKc", true),
            ("geo::area", "_ZN3geo4areaEi.cold", false),
            ("geo::area", "_ZN3geo4areaIiEEvT_", true),
            ("geo::area<int>", "_ZN3geo4areaIiEEvT_", true),
            ("geo::name", "_ZN3geo4nameB5cxx11Ev", true),
            ("area", "_ZN3geo4areaEi", false),
            ("Point::operator==", "_ZNK5PointeqERKS_", true),
            ("Point::~Point", "_ZN5PointD2Ev", true),
            ("(anonymous namespace)::f", "_ZN12_GLOBAL__N_11fEv", true),
            ("app::serve", "_ZN3app5serve17h0123456789abcdefE", true),
            ("app::serve", "_RNvCs1234_3app5serve", true),
            ("main.(*Server).Serve", "main.(*Server).Serve", true),
            ("main.Sum", "main.Sum[go.shape.int]", true),
        ] {
            assert_eq!(Query::new(query).matches(symbol), expected, "{query} against {symbol}");
        }
    }

    #[test]
    fn a_near_miss_is_suggested_as_it_can_be_written() {
        let symbols = ["processCommand", "_ZN3geo4areaEi", "main"];
        let suggest = |text| Query::new(text).suggest(symbols.into_iter());
        assert_eq!(suggest("procesCommand"), "; nearest: `processCommand`");
        assert_eq!(suggest("area"), "; nearest: `geo::area`");
        assert_eq!(suggest("unrelated"), "");
    }
}
