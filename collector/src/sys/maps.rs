//! Maps whose keys and values are plain bytes to Rust.

use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use bytemuck::Pod;

use super::{
    MAP_DELETE_ELEM, MAP_LOOKUP_AND_DELETE_BATCH, MAP_LOOKUP_BATCH, MAP_LOOKUP_ELEM, MAP_UPDATE_ELEM,
    OBJ_GET_INFO_BY_FD, attr, bpf, number,
};

/// The entries that one system call reads.
const BATCH: usize = 256;

/// Whether the map has a value per CPU. Fails unless it has these sizes, which is what makes the rest safe.
fn check_sizes(map: BorrowedFd, sizes: [usize; 2]) -> anyhow::Result<bool> {
    const PERCPU_TYPES: [u32; 3] = [5, 6, 10];
    let mut info = [0u32; 4];
    let mut attr = attr([number(map) | (size_of_val(&info) as u64) << 32, info.as_mut_ptr() as u64]);
    // SAFETY: the kernel writes at most the given size to `info`.
    unsafe { bpf(OBJ_GET_INFO_BY_FD, &mut attr)? };
    let [kind, _, key_bytes, value_bytes] = info;
    let per_cpu = PERCPU_TYPES.contains(&kind);
    anyhow::ensure!(
        [key_bytes as usize, value_bytes as usize] == sizes && !(per_cpu && value_bytes % 8 != 0),
        "the BPF object does not match this build; run `cargo xtask build-ebpf`"
    );
    Ok(per_cpu)
}

/// How far a reading of a hash map in batches has come.
#[derive(Default)]
struct Position {
    bucket: u64,
    is_at_end: bool,
}

impl Position {
    /// Reads the next entries, and gives their number.
    ///
    /// # Safety
    /// `keys` and `values` must each have room for [`BATCH`] of the map's.
    unsafe fn advance<K, V>(&mut self, map: BorrowedFd, command: i32, keys: &mut [K], values: &mut [V]) -> usize {
        let (bucket, count_and_map) = (&raw mut self.bucket as u64, BATCH as u64 | number(map) << 32);
        let mut attr = attr([bucket, bucket, keys.as_mut_ptr() as u64, values.as_mut_ptr() as u64, count_and_map]);
        // SAFETY: the caller vouches for both arrays, and a hash map's position is a `u32`.
        let result = unsafe { bpf(command, &mut attr) };
        self.is_at_end = result.is_err();
        // The last batch comes with this error.
        if result.err().is_none_or(|error| error.kind() == io::ErrorKind::NotFound) {
            attr[4] as u32 as usize
        } else {
            0
        }
    }
}

/// Of a per-CPU map, one key has many values.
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
    /// `key` must be null or a `K`, and `other` what `command` expects beside it.
    pub(super) unsafe fn call(&self, command: i32, key: *const K, other: u64) -> io::Result<()> {
        // SAFETY: the caller vouches for both addresses, and the sizes were checked.
        unsafe { bpf(command, &mut attr([number(self.fd.as_fd()), key as u64, other])).map(drop) }
    }

    /// The value, or that of each possible CPU.
    pub fn get(&self, key: &K) -> io::Result<Vec<V>> {
        let mut values = vec![V::zeroed(); self.values_per_key];
        // SAFETY: `values` has room for all that the kernel writes.
        unsafe { self.call(MAP_LOOKUP_ELEM, key, values.as_mut_ptr() as u64)? };
        Ok(values)
    }

    pub fn set(&self, key: &K, values: &[V]) -> io::Result<()> {
        assert_eq!(values.len(), self.values_per_key);
        // SAFETY: `values` holds all that the kernel reads.
        unsafe { self.call(MAP_UPDATE_ELEM, key, values.as_ptr() as u64) }
    }

    pub fn remove(&self, key: &K) -> io::Result<()> {
        // SAFETY: this command takes a key only.
        unsafe { self.call(MAP_DELETE_ELEM, key, 0) }
    }

    /// Every key and value of a hash map.
    pub fn entries(&self) -> Vec<(K, V)> {
        self.read_all(MAP_LOOKUP_BATCH)
    }

    /// The same, and each is removed as it is read.
    pub fn take_entries(&self) -> Vec<(K, V)> {
        self.read_all(MAP_LOOKUP_AND_DELETE_BATCH)
    }

    fn read_all(&self, command: i32) -> Vec<(K, V)> {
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

/// A hash map of records whose length is chosen at the start. Reading one removes it.
pub struct RecordMap<K> {
    /// The key has this many words as its value.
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

    /// The next few records, and whether they complete a round of the map. The next call then begins another.
    pub fn take_batch(&mut self) -> (Vec<u64>, bool) {
        let (mut keys, mut words) = (vec![K::zeroed(); BATCH], vec![0u64; BATCH * self.map.values_per_key]);
        // SAFETY: both have room for a batch.
        let count =
            unsafe { self.position.advance(self.map.fd.as_fd(), MAP_LOOKUP_AND_DELETE_BATCH, &mut keys, &mut words) };
        words.truncate(count * self.map.values_per_key);
        let is_round = self.position.is_at_end;
        if is_round {
            self.position = Position::default();
        }
        (words, is_round)
    }
}
