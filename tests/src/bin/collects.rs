//! `collects N [LIBRARY]` stands in for CPython in the VMs, which have no real runtime. It fires
//! CPython's two probes N times in itself, and N times in a copy of itself that it maps late as
//! LIBRARY. Without one, it first says that it is ready, and waits for a line.

use std::os::fd::AsRawFd;
use std::{arch, env, fs, mem, ptr};

/// The assembly of a USDT probe without arguments or a semaphore.
macro_rules! probe {
    ($name:literal) => {
        concat!(
            "2: nop\n.pushsection .note.stapsdt, \"\", %note\n.balign 4\n.4byte 8, 4f - 3f, 3\n",
            ".asciz \"stapsdt\"\n3: .8byte 2b, 0, 0\n.asciz \"python\", \"",
            $name,
            "\", \"\"\n4: .balign 4\n.popsection"
        )
    };
}

#[unsafe(naked)]
extern "C" fn collect() {
    arch::naked_asm!(probe!("gc__start"), probe!("gc__done"), "ret");
}

fn offset_in_file(address: usize) -> usize {
    let hex = |text| usize::from_str_radix(text, 16).unwrap();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let mut lines = maps.lines().map(|line| line.split(['-', ' ']).collect::<Vec<_>>());
    let line = lines.find(|line| (hex(line[0])..hex(line[1])).contains(&address)).unwrap();
    // The permissions `r-xp` are split in two.
    address - hex(line[0]) + hex(line[4])
}

fn main() {
    let arguments: Vec<String> = env::args().collect();
    let (times, library) = (arguments[1].parse().unwrap(), arguments.get(2));
    if library.is_none() {
        println!("ready");
        std::io::stdin().read_line(&mut String::new()).unwrap();
    }
    (0..times).for_each(|_: u32| collect());
    let Some(library) = library else { return };

    let offset = offset_in_file(collect as *const () as usize);
    let bytes = fs::copy("/proc/self/exe", library).unwrap() as usize;
    let file = fs::File::open(library).unwrap();
    let protection = libc::PROT_READ | libc::PROT_EXEC;
    // SAFETY: the copy has `collect` at the same offset, and that refers to no address.
    let copy: extern "C" fn() = unsafe {
        let start = libc::mmap(ptr::null_mut(), bytes, protection, libc::MAP_PRIVATE, file.as_raw_fd(), 0);
        assert_ne!(start, libc::MAP_FAILED);
        mem::transmute(start.byte_add(offset))
    };
    (0..times).for_each(|_| copy());
}
