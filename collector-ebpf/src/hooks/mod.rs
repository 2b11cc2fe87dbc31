//! Holds the programs' entry points, grouped by what triggers them.

mod arguments;
mod cgroups;
mod lifecycle;
mod new_code;
mod overflow;
mod probes;
mod reader;
mod scheduler;
mod trace;

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::bpf_get_attach_cookie;

use crate::kernel::Object;

/// A pointer among a program's arguments.
#[inline(always)]
fn argument(ctx: &impl EbpfContext, index: usize) -> Object {
    // SAFETY: the verifier checks the index against the hook's signature.
    Object(unsafe { ctx.as_ptr().cast::<*mut core::ffi::c_void>().add(index).read() })
}

/// The number that user space gave when it attached the program.
#[inline(always)]
fn cookie(ctx: &impl EbpfContext) -> u64 {
    // SAFETY: the context is this program's.
    unsafe { bpf_get_attach_cookie(ctx.as_ptr()) }
}
