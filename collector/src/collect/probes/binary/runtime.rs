//! Detects which managed runtime a program or library contains, and where to hook its garbage collector.

use anyhow::Result;
use object::ReadRef;
use slicestat_common::probes::GcEdge;

use super::{
    Elf, Site,
    elf::{Kind, Symbol},
    names::Query,
    pclntab::GoFunctions,
};

/// The result of looking for a garbage-collected runtime in a file.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum RuntimeDetection {
    NoRuntime,
    /// A runtime without usable hooks, and why.
    Hidden(&'static str),
    /// The hooks, with the start of a pause last: attached in this order, they see each pause
    /// whole or not at all.
    Hooks(Vec<(Site, GcEdge)>),
}

const NODE_START: &str = "_ZN4node5StartE";
const PYTHON_HIDDEN: &str = "this CPython has no USDT probes: use one built --with-dtrace, \
                             such as Debian's, Ubuntu's or Fedora's";
const HOTSPOT_HIDDEN: &str = "this JVM has no USDT probes: use one built with --enable-dtrace, \
                              such as Debian's or Temurin";
const GO_HIDDEN: &str = "this Go program's function table cannot be read: \
                         build it with Go 1.18 or later, or keep its symbols";
const NODE_HIDDEN: &str = "this Node lacks the symbols of V8's collector: \
                           use version 18 or later, with its symbols or its debug file";

impl<'d, R: ReadRef<'d>> Elf<'d, R> {
    pub fn detect_runtime(&self) -> Result<RuntimeDetection> {
        let exports = self.exports()?;
        let defines = |prefix| exports.iter().any(|it| it.kind != Kind::Imported && it.name.starts_with(prefix));
        let usdt_pair = |provider, begin, end| -> Result<_> {
            Ok(vec![
                (self.usdt_sites_if_any(provider, end)?, GcEdge::End),
                (self.usdt_sites_if_any(provider, begin)?, GcEdge::BeginCollection),
            ])
        };
        let python = usdt_pair("python", "gc__start", "gc__done")?;
        Ok(if self.is_go() {
            detection(self.go_hooks()?, GO_HIDDEN)
        } else if defines("Py_Initialize") || !python[0].0.is_empty() {
            detection(python, PYTHON_HIDDEN)
        } else if defines("gHotSpotVMStructs") {
            detection(usdt_pair("hotspot", "gc__begin", "gc__end")?, HOTSPOT_HIDDEN)
        } else if defines(NODE_START) {
            detection(self.node_hooks()?, NODE_HIDDEN)
        } else {
            RuntimeDetection::NoRuntime
        })
    }

    /// Whether it has a runtime whose hooks may be found by symbols, rather than by USDT notes.
    pub fn is_hooked_by_symbols(&self) -> Result<bool> {
        Ok(self.is_go() || self.copies_its_code()?)
    }

    /// Whether the runtime may copy its own code at start-up, before its first thread, as Node does for
    /// `--use-largepages`. The kernel would not recognise a breakpoint in the copy as a uprobe, and would kill the
    /// process.
    pub fn copies_its_code(&self) -> Result<bool> {
        Ok(self.exports()?.iter().any(|it| it.kind != Kind::Imported && it.name.starts_with(NODE_START)))
    }

    /// Entry probes only: a return probe crashes a Go program. None reads an argument, since those
    /// differ between versions and architectures.
    fn go_hooks(&self) -> Result<Vec<(Vec<Site>, GcEdge)>> {
        let go = GoFunctions::find(self)?;
        let symbols = if go.is_some() { Vec::new() } else { self.symbols()? };
        let sites = |name| match &go {
            Some(go) => self.sites(go.past_stack_check(|other| other == name)?),
            None => self.sites(addresses(&symbols, name)),
        };
        let mut hooks = vec![
            (sites("runtime.startTheWorldWithSema")?, GcEdge::End),
            // Called once in a cycle, during its last pause.
            (sites("runtime.gcSweep")?, GcEdge::Collection),
            (sites("runtime.stopTheWorldWithSema")?, GcEdge::BeginPause),
        ];
        // Every pause but the collector's ends through this. A program with none may lack it.
        let other_pauses = sites("runtime.startTheWorld")?;
        if !other_pauses.is_empty() {
            hooks.insert(0, (other_pauses, GcEdge::Cancel));
        }
        Ok(hooks)
    }

    fn node_hooks(&self) -> Result<Vec<(Vec<Site>, GcEdge)>> {
        let symbols = self.symbols()?;
        let sites = |name| self.sites(addresses(&symbols, name));
        Ok(vec![
            (sites("v8::internal::GCTracer::StopObservablePause")?, GcEdge::End),
            (sites("v8::internal::Heap::PerformGarbageCollection")?, GcEdge::BeginCollection),
        ])
    }
}

fn addresses(symbols: &[Symbol], name: &str) -> Vec<u64> {
    let query = Query::new(name);
    let functions = symbols.iter().filter(|symbol| symbol.kind == Kind::Function);
    functions.filter(|symbol| query.matches(symbol.name)).map(|symbol| symbol.address).collect()
}

fn detection(hooks: Vec<(Vec<Site>, GcEdge)>, otherwise: &'static str) -> RuntimeDetection {
    if hooks.iter().any(|(sites, _)| sites.is_empty()) {
        return RuntimeDetection::Hidden(otherwise);
    }
    let each = |(sites, edge): (Vec<Site>, GcEdge)| sites.into_iter().map(move |site| (site, edge));
    RuntimeDetection::Hooks(hooks.into_iter().flat_map(each).collect())
}
