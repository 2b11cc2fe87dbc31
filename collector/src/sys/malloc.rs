//! Makes glibc's allocator return free memory to the kernel. With another C library these do nothing.

/// Returns the allocator's free pages to the kernel.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Makes the allocator return memory as it is freed. By default, loading the programs raises its dynamic trim
/// threshold, and it then keeps megabytes that [`release_free_memory`] cannot release.
pub fn keep_little_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes numbers only.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, 512 << 10);
    }
}
