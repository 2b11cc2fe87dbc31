//! Reads and writes BPF maps whose keys and values are plain data.

use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use aya_obj::generated::bpf_cmd::{
    self, BPF_MAP_CREATE, BPF_MAP_DELETE_ELEM, BPF_MAP_GET_NEXT_KEY, BPF_MAP_LOOKUP_AND_DELETE_BATCH,
    BPF_MAP_LOOKUP_BATCH, BPF_MAP_LOOKUP_ELEM, BPF_MAP_UPDATE_ELEM,
};
use aya_obj::generated::bpf_map_info;
use aya_obj::generated::bpf_map_type::{
    BPF_MAP_TYPE_ARRAY, BPF_MAP_TYPE_LRU_PERCPU_HASH, BPF_MAP_TYPE_PERCPU_ARRAY, BPF_MAP_TYPE_PERCPU_HASH,
};
use bytemuck::Pod;

use super::bpf::{bpf, bpf_open, object_info, raw_fd, zeroed_attr};

/// The most entries that one system call reads.
const BATCH: usize = 256;

/// Creates and drops a tiny array, to see whether BPF is allowed at all.
pub fn try_bpf() -> io::Result<()> {
    let mut attr = zeroed_attr();
    attr.__bindgen_anon_1.map_type = BPF_MAP_TYPE_ARRAY as u32;
    attr.__bindgen_anon_1.key_size = 4;
    attr.__bindgen_anon_1.value_size = 4;
    attr.__bindgen_anon_1.max_entries = 1;
    bpf_open(BPF_MAP_CREATE, &mut attr).map(drop)
}

/// Returns whether the map has a value per CPU. Fails unless its keys and values have these sizes, which the safety
/// of all other calls depends on.
fn check_sizes(map: BorrowedFd, sizes: [usize; 2]) -> anyhow::Result<bool> {
    // SAFETY: the descriptor is a map's.
    let bpf_map_info { type_, key_size, value_size, .. } = unsafe { object_info(map)? };
    let per_cpu_types = [BPF_MAP_TYPE_PERCPU_HASH, BPF_MAP_TYPE_PERCPU_ARRAY, BPF_MAP_TYPE_LRU_PERCPU_HASH];
    let per_cpu = per_cpu_types.into_iter().any(|per_cpu_type| per_cpu_type as u32 == type_);
    anyhow::ensure!(
        [key_size as usize, value_size as usize] == sizes && !(per_cpu && value_size % 8 != 0),
        "the BPF object does not match this build; run `cargo xtask build-ebpf`"
    );
    Ok(per_cpu)
}

/// The position of a batched read of a hash map.
#[derive(Default)]
struct Position {
    bucket: u64,
    is_at_end: bool,
}

impl Position {
    /// Reads the next batch of entries, and returns how many there are.
    ///
    /// # Safety
    /// `keys` and `values` must each have room for [`BATCH`] of the map's.
    unsafe fn advance<K, V>(&mut self, map: BorrowedFd, command: bpf_cmd, keys: &mut [K], values: &mut [V]) -> usize {
        let bucket = &raw mut self.bucket as u64;
        let mut attr = zeroed_attr();
        attr.batch.map_fd = raw_fd(map);
        attr.batch.in_batch = bucket;
        attr.batch.out_batch = bucket;
        attr.batch.keys = keys.as_mut_ptr() as u64;
        attr.batch.values = values.as_mut_ptr() as u64;
        attr.batch.count = BATCH as u32;
        // SAFETY: the caller vouches for both arrays, and a hash map's position is a `u32`.
        let result = unsafe { bpf(command, &mut attr) };
        self.is_at_end = result.is_err();
        // The kernel returns ENOENT together with the last batch.
        if result.err().is_none_or(|error| error.kind() == io::ErrorKind::NotFound) {
            // SAFETY: all of `attr` is initialised.
            unsafe { attr.batch.count as usize }
        } else {
            0
        }
    }
}

/// A BPF map. In a per-CPU map, each key has one value for each possible CPU.
pub struct RawMap<K, V> {
    pub(super) fd: OwnedFd,
    values_per_key: usize,
    types: PhantomData<(K, V)>,
}

impl<K: Pod, V: Pod> RawMap<K, V> {
    pub fn new(fd: OwnedFd) -> anyhow::Result<Self> {
        let per_cpu = check_sizes(fd.as_fd(), [size_of::<K>(), size_of::<V>()])?;
        let values_per_key = if per_cpu { crate::host::cpus::possible()?.len() } else { 1 };
        Ok(Self { fd, values_per_key, types: PhantomData })
    }

    /// # Safety
    /// `key` must be null or point to a `K`, and `value` be the address that `command` expects.
    unsafe fn call(&self, command: bpf_cmd, key: *const K, value: u64) -> io::Result<()> {
        let mut attr = zeroed_attr();
        attr.__bindgen_anon_2.map_fd = raw_fd(self.fd.as_fd());
        attr.__bindgen_anon_2.key = key as u64;
        // This is also `next_key`.
        attr.__bindgen_anon_2.__bindgen_anon_1.value = value;
        // SAFETY: the caller vouches for both addresses, and the sizes were checked.
        unsafe { bpf(command, &mut attr).map(drop) }
    }

    /// Returns `None` if the map is empty. Neither locks nor allocates.
    pub(super) fn first_key(&self) -> Option<K> {
        let mut key = K::zeroed();
        // SAFETY: a null key asks for the first one, and the kernel writes one `K`.
        unsafe { self.call(BPF_MAP_GET_NEXT_KEY, std::ptr::null(), &raw mut key as u64).ok()? };
        Some(key)
    }

    /// The value, or that of each possible CPU.
    pub fn get(&self, key: &K) -> io::Result<Vec<V>> {
        let mut values = vec![V::zeroed(); self.values_per_key];
        // SAFETY: `values` has room for all that the kernel writes.
        unsafe { self.call(BPF_MAP_LOOKUP_ELEM, key, values.as_mut_ptr() as u64)? };
        Ok(values)
    }

    pub fn set(&self, key: &K, values: &[V]) -> io::Result<()> {
        assert_eq!(values.len(), self.values_per_key);
        // SAFETY: `values` holds all that the kernel reads.
        unsafe { self.call(BPF_MAP_UPDATE_ELEM, key, values.as_ptr() as u64) }
    }

    /// Neither locks nor allocates.
    pub fn remove(&self, key: &K) -> io::Result<()> {
        // SAFETY: this command takes a key only.
        unsafe { self.call(BPF_MAP_DELETE_ELEM, key, 0) }
    }

    /// Every key and value of a hash map.
    pub fn entries(&self) -> Vec<(K, V)> {
        self.read_all(BPF_MAP_LOOKUP_BATCH)
    }

    /// Like [`Self::entries`], but removes each entry as it is read.
    pub fn take_entries(&self) -> Vec<(K, V)> {
        self.read_all(BPF_MAP_LOOKUP_AND_DELETE_BATCH)
    }

    fn read_all(&self, command: bpf_cmd) -> Vec<(K, V)> {
        assert_eq!(self.values_per_key, 1);
        let (mut keys, mut values) = (vec![K::zeroed(); BATCH], vec![V::zeroed(); BATCH]);
        let (mut entries, mut position) = (Vec::new(), Position::default());
        while !position.is_at_end {
            // SAFETY: both have room for a batch.
            let count = unsafe { position.advance(self.fd.as_fd(), command, &mut keys, &mut values) };
            entries.extend(keys.iter().copied().zip(values.iter().copied()).take(count));
        }
        entries
    }
}

/// A hash map of records whose length is chosen at load time. Reading a record removes it.
pub struct RecordMap<K> {
    /// Each record is treated as `values_per_key` values of one word.
    map: RawMap<K, u64>,
    position: Position,
}

impl<K: Pod> RecordMap<K> {
    pub fn new(fd: OwnedFd, record_words: usize) -> anyhow::Result<Self> {
        anyhow::ensure!(!check_sizes(fd.as_fd(), [size_of::<K>(), 8 * record_words])?, "records are not per CPU");
        Ok(Self { map: RawMap { fd, values_per_key: record_words, types: PhantomData }, position: Position::default() })
    }

    pub fn take(&self, key: &K) -> Option<Vec<u64>> {
        self.map.get(key).ok().filter(|_| self.map.remove(key).is_ok())
    }

    /// Removes and returns the next batch of records, and whether it completes a pass over the map. If so, the next
    /// call begins a new pass.
    pub fn take_batch(&mut self) -> (Vec<u64>, bool) {
        let (mut keys, mut words) = (vec![K::zeroed(); BATCH], vec![0u64; BATCH * self.map.values_per_key]);
        // SAFETY: both have room for a batch.
        let count = unsafe {
            self.position.advance(self.map.fd.as_fd(), BPF_MAP_LOOKUP_AND_DELETE_BATCH, &mut keys, &mut words)
        };
        words.truncate(count * self.map.values_per_key);
        let is_pass_complete = self.position.is_at_end;
        if is_pass_complete {
            self.position = Position::default();
        }
        (words, is_pass_complete)
    }
}
