//! Declares the constants that user space sets before loading, and reads kernel memory at the offsets among them.

use core::ffi::c_void;

use aya_ebpf::helpers::generated::bpf_probe_read_kernel;
use bytemuck::Pod;
use slicestat_common::config::{Config, Offsets};

#[unsafe(no_mangle)]
pub static CONFIG: Config = bytemuck::zeroed();
#[unsafe(no_mangle)]
pub static OFFSETS: Offsets = bytemuck::zeroed();

/// Reads a field of a global whose value the compiler must not assume.
#[inline(always)]
pub fn constant<T: Copy>(field: &'static T) -> T {
    // SAFETY: a reference is valid for reads.
    unsafe { core::ptr::read_volatile(field) }
}

/// A field of [`CONFIG`].
macro_rules! config {
    ($field:ident) => {
        $crate::kernel::constant(&$crate::kernel::CONFIG.$field)
    };
}

/// Whether a flag of [`CONFIG`] is on.
macro_rules! enabled {
    ($field:ident) => {
        $crate::kernel::config!($field) != 0
    };
}

/// A field of [`OFFSETS`].
macro_rules! at {
    ($field:ident) => {
        $crate::kernel::constant(&$crate::kernel::OFFSETS.$field)
    };
}

/// Whether this kernel has an optional field of [`OFFSETS`].
macro_rules! has {
    ($field:ident) => {
        $crate::kernel::at!($field) != slicestat_common::config::ABSENT
    };
}

pub(crate) use {at, config, enabled, has};

/// A way to read one of the kernel's structures. Every field of a null pointer reads as zero.
pub trait Pointer: Copy {
    /// The field at `offset`.
    fn read<T: Pod>(self, offset: u32) -> T;
    /// The pointer at `offset`.
    fn follow(self, offset: u32) -> Self;
    fn address(self) -> Address;
    fn is_null(self) -> bool;
}

/// A pointer whose type the verifier knows, which makes each read a plain load.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq)]
pub struct Object(pub *mut c_void);

impl Pointer for Object {
    #[inline(always)]
    fn is_null(self) -> bool {
        self.0.is_null()
    }

    #[inline(always)]
    fn read<T: Pod>(self, offset: u32) -> T {
        // SAFETY: the verifier checks the load against the type, and a fault reads as zero.
        unsafe { self.0.wrapping_byte_add(offset as usize).cast::<T>().read_volatile() }
    }

    #[inline(always)]
    fn follow(self, offset: u32) -> Self {
        // SAFETY: as for `read`.
        Self(unsafe { self.0.wrapping_byte_add(offset as usize).cast::<*mut c_void>().read_volatile() })
    }

    /// The verifier allows no arithmetic on a pointer. A byte swap that changes nothing makes it treat the pointer
    /// as a scalar.
    #[inline(always)]
    fn address(self) -> Address {
        let mut address = self.0 as u64;
        // SAFETY: the instruction touches its register only.
        unsafe { core::arch::asm!("{0} = le64 {0}", inout(reg) address, options(nomem, nostack, pure)) };
        Address(address)
    }
}

/// A pointer that the verifier treats as a scalar. Each read is a helper call.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq)]
pub struct Address(pub u64);

impl Pointer for Address {
    #[inline(always)]
    fn is_null(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    fn read<T: Pod>(self, offset: u32) -> T {
        peek(self.0, offset)
    }

    #[inline(always)]
    fn follow(self, offset: u32) -> Self {
        Self(self.read(offset))
    }

    #[inline(always)]
    fn address(self) -> Address {
        self
    }
}

/// Copies with one helper call, where plain loads would be many or at a varying offset. A fault
/// leaves zeros.
#[inline(always)]
pub fn copy<T: Pod>(to: &mut T, from: *const T) {
    // SAFETY: the helper writes `size_of::<T>()` bytes, and any bytes are a valid `T`.
    unsafe { bpf_probe_read_kernel(core::ptr::from_mut(to).cast(), size_of::<T>() as u32, from.cast()) };
}

/// The field at `offset` from an address whose type the verifier does not know.
#[inline(always)]
pub fn peek<T: Pod>(address: u64, offset: u32) -> T {
    let mut value = T::zeroed();
    copy(&mut value, (address + u64::from(offset)) as *const T);
    value
}

/// Adds to a value that other CPUs add to as well. The BPF target has no `fetch_add`.
#[inline(always)]
pub fn atomic_add(total: &mut u64, amount: u64) {
    // SAFETY: the instruction touches `total` only.
    unsafe { core::arch::asm!("lock *(u64 *)({} + 0) += {}", in(reg) total, in(reg) amount) };
}

/// The same for 32 bits.
#[inline(always)]
pub fn atomic_add_32(total: &mut u32, amount: i64) {
    // SAFETY: the instruction touches `total` only.
    unsafe { core::arch::asm!("lock *(u32 *)({} + 0) += {}", in(reg) total, in(reg) amount) };
}

/// A load that the compiler neither removes nor reorders with other volatile loads.
#[inline(always)]
pub fn touch<T: Copy>(value: &T) -> T {
    // SAFETY: a reference is valid for reads.
    unsafe { core::ptr::read_volatile(value) }
}

/// A store that the compiler does not reorder with other volatile accesses.
#[inline(always)]
pub fn store<T: Copy>(place: &mut T, value: T) {
    // SAFETY: a reference is valid for writes.
    unsafe { core::ptr::write_volatile(place, value) }
}

/// The monotonic clock.
#[inline(always)]
pub fn now_ns() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { aya_ebpf::helpers::bpf_ktime_get_ns() }
}
