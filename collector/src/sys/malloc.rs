//! Makes glibc's allocator return free memory to the kernel. With another C library these do nothing.

/// Returns the allocator's free pages to the kernel.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Makes the allocator give memory back as it is freed. Left alone it learns from loading the
/// programs to keep megabytes, where [`release_free_memory`] does not reach.
pub fn keep_little_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes numbers only.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, 512 << 10);
    }
}
