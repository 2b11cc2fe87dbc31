//! Reads a BPF array through a mapping, which takes no system call and no capability.

use std::marker::PhantomData;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{Ordering, fence};

use aya_obj::generated::bpf_map_info;
use bytemuck::Pod;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use super::bpf::object_info;

pub struct MappedArray<T> {
    address: usize,
    length: usize,
    values: PhantomData<T>,
}

impl<T: Pod> MappedArray<T> {
    pub fn new(map: OwnedFd) -> anyhow::Result<Self> {
        // SAFETY: the descriptor is a map's.
        let bpf_map_info { value_size, max_entries, .. } = unsafe { object_info(map.as_fd())? };
        anyhow::ensure!(
            value_size as usize == size_of::<T>() && value_size % 8 == 0,
            "the BPF object does not match this build; run `cargo xtask build-ebpf`"
        );
        let (length, anywhere) = (max_entries as usize, std::ptr::null_mut());
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe { mmap(anywhere, length * size_of::<T>(), ProtFlags::READ, MapFlags::SHARED, map, 0)? };
        Ok(Self { address: start.expose_provenance(), length, values: PhantomData })
    }

    /// The values at these indexes, as far as the array has them. They are read after all that was read before, and a
    /// program may be halfway through writing one.
    pub fn read(&self, indexes: impl Iterator<Item = usize>) -> impl Iterator<Item = T> {
        fence(Ordering::Acquire);
        let start = std::ptr::with_exposed_provenance::<T>(self.address);
        // SAFETY: the value lies in the mapping, which starts at a page, and any bytes are a valid `T`.
        indexes.filter(|&index| index < self.length).map(move |index| unsafe { start.add(index).read_volatile() })
    }
}

impl<T> Drop for MappedArray<T> {
    fn drop(&mut self) {
        // SAFETY: it is this value's mapping, and no reference into it was ever made.
        let _ = unsafe { munmap(std::ptr::with_exposed_provenance_mut(self.address), self.length * size_of::<T>()) };
    }
}
