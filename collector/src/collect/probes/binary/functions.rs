//! Finds the probe sites of a function: one for each of its overloads, instances and copies.

use anyhow::{Result, bail};
use object::ReadRef;

use super::{
    Elf, Site,
    elf::{Kind, Symbol},
    names::Query,
    pclntab::GoFunctions,
};

impl<'d, R: ReadRef<'d>> Elf<'d, R> {
    /// The sites that a call of `name` passes exactly once.
    pub fn function_sites(&self, name: &str) -> Result<Vec<Site>> {
        let query = Query::new(name);
        let go = GoFunctions::find(self)?;
        if let Some(go) = &go {
            let addresses = go.past_stack_check(|name| query.matches(name))?;
            if !addresses.is_empty() {
                return self.sites(addresses);
            }
        }

        let symbols = self.symbols()?;
        let found: Vec<&Symbol> = symbols.iter().filter(|it| query.matches(it.name)).collect();
        let any = |kind| found.iter().any(|symbol| symbol.kind == kind);
        let functions = symbols.iter().filter(|symbol| symbol.kind == Kind::Function);
        let names = functions.map(|it| it.name).chain(go.iter().flat_map(GoFunctions::names));
        if any(Kind::Indirect) {
            bail!(
                "chooses one of several versions of `{name}` when it is loaded (an ifunc), so the \
                 symbol is not what gets called: probe a version, or a caller{}",
                query.suggest(names.filter(|other| !query.matches(other)))
            );
        } else if any(Kind::Function) {
            let functions = found.iter().filter(|symbol| symbol.kind == Kind::Function);
            self.sites(functions.map(|symbol| symbol.address))
        } else if any(Kind::Imported) {
            bail!("only imports `{name}`: name the library that defines it, which `ldd` lists");
        } else if any(Kind::Data) {
            bail!("has `{name}` as a variable: only functions can be probed");
        } else if self.is_stripped() && go.is_none() {
            bail!(
                "is stripped and does not export `{name}`: install its debug file, or use a build that keeps its symbols{}",
                query.suggest(names)
            );
        } else {
            bail!("has no function `{name}`, or it was inlined everywhere{}", query.suggest(names));
        }
    }

    pub(super) fn sites(&self, addresses: impl IntoIterator<Item = u64>) -> Result<Vec<Site>> {
        let site = |address| Ok(Site { offset: self.code_offset(address)?, semaphore_offset: 0 });
        let mut sites = addresses.into_iter().map(site).collect::<Result<Vec<_>>>()?;
        sites.sort();
        sites.dedup();
        Ok(sites)
    }
}
