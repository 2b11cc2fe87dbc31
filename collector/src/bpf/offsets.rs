//! Looks up in the running kernel's BTF the offsets of the fields that the kernel programs read.

use anyhow::{Result, ensure};
use slicestat_common::config::{ABSENT, Offsets};

use super::btf::Btf;

pub fn resolve(btf: &Btf) -> Result<Offsets> {
    let mut offsets = Offsets::resolve(|field| {
        let member = field.paths.iter().find_map(|path| btf.member(path));
        ensure!(
            member.is_some() || !field.required,
            "this kernel has no {}; slicestat needs Linux 5.10 or later, built with CONFIG_SCHED_INFO and CONFIG_CGROUPS",
            field.paths[0]
        );
        Ok(member.map_or(ABSENT, |member| member.offset_bits / 8))
    })?;
    let stride = |path| btf.member(path).map_or(0, |member| member.stride_bytes);
    offsets.rss_stride = stride("mm_struct.rss_stat.count");
    offsets.upid_stride = stride("pid.numbers");
    let bit = |path| btf.member(path).map_or(0, |member| member.offset_bits % 8);
    offsets.in_iowait_bit = bit("task_struct.in_iowait");
    offsets.in_execve_bit = bit("task_struct.in_execve");
    offsets.frozen_bit = bit("task_struct.frozen");
    offsets.adds_to_load_bit = bit("task_struct.sched_contributes_to_load");
    // `TIF_32BIT` and `TS_COMPAT`.
    offsets.compat_mask = if cfg!(target_arch = "aarch64") { 1 << 22 } else { 2 };
    // With counted disabling of interrupts, that count takes the byte in which the handlers' was.
    let counts_disabling = btf.per_cpu_offset("local_interrupt_disable_state").is_some();
    offsets.hardirq_mask = if counts_disabling { 0x7f00_0000 } else { 0x00ff_0000 };
    Ok(offsets)
}

/// Fills in what tells a waker from an interrupt. Returns None if this kernel does not say where its preemption count is.
pub fn resolve_per_cpu(btf: &Btf, offsets: &mut Offsets) -> Option<()> {
    // Kernels that were built with a pahole from 1.18 to 1.21 have no variables in their BTF.
    let has_variables = btf.per_cpu_offset("runqueues").is_some();
    let symbols =
        if has_variables { String::new() } else { std::fs::read_to_string("/proc/kallsyms").unwrap_or_default() };
    let address = |name| btf.per_cpu_offset(name).or_else(|| symbol_address(&symbols, name));
    let run_queue = address("runqueues");
    let distance = |name| Some(address(name)?.wrapping_sub(run_queue?));
    let of_member =
        |path: &'static str| Some(distance(path.split('.').next()?)?.wrapping_add(btf.member(path)?.offset_bits / 8));
    offsets.cpu_backlog_state = of_member("softnet_data.backlog.state").unwrap_or(ABSENT);
    if offsets.preempt_count == ABSENT {
        offsets.cpu_preempt_count = distance("__preempt_count").or_else(|| of_member("pcpu_hot.preempt_count"))?;
    }
    Some(())
}

/// The low half of a symbol's address. None if addresses are hidden from this process.
fn symbol_address(kallsyms: &str, name: &str) -> Option<u32> {
    let line = kallsyms.lines().find(|line| line.strip_suffix(name).is_some_and(|rest| rest.ends_with(' ')))?;
    let address = u64::from_str_radix(line.split(' ').next()?, 16).ok()?;
    (address != 0).then_some(address as u32)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    /// BTF with exactly the fields on `paths`. Each is 8 bytes after the one before it in its struct.
    fn kernel_with(paths: &[&str]) -> Vec<u8> {
        let mut structs = BTreeMap::<&str, Vec<&str>>::new();
        for path in paths {
            structs.entry(path).or_default();
            for (dot, _) in path.match_indices('.') {
                let end = path[dot + 1..].find('.').map_or(path.len(), |length| dot + 1 + length);
                structs.entry(&path[..dot]).or_default().push(&path[..end]);
            }
        }
        let (mut types, mut strings) = (Vec::<u32>::new(), vec![0]);
        let mut intern = |name: &str| {
            strings.extend(name.bytes().chain([0]));
            (strings.len() - name.len() - 1) as u32
        };
        for (name, members) in &structs {
            types.extend([intern(name), 4 << 24 | members.len() as u32, 8]);
            for (index, member) in members.iter().enumerate() {
                let id = 1 + structs.keys().position(|other| other == member).unwrap();
                types.extend([intern(&member[name.len() + 1..]), id as u32, 64 * index as u32]);
            }
        }
        let length = 4 * types.len() as u32;
        let header = [0x1_eb9f, 24, 0, length, length, strings.len() as u32];
        [bytemuck::cast_slice(&header), bytemuck::cast_slice(&types), &strings[..]].concat()
    }

    /// The offsets in a kernel that has `first`, and then every required field but `without`.
    fn offsets(first: &[&'static str], without: &str) -> Result<Offsets> {
        let mut paths = first.to_vec();
        Offsets::resolve(|field| {
            paths.extend(field.paths.first().filter(|path| field.required && **path != without));
            anyhow::Ok(0)
        })?;
        resolve(&Btf::parse(&kernel_with(&paths)).unwrap())
    }

    #[test]
    fn a_field_is_found_under_each_name_that_it_has_had() {
        for state in ["task_struct.__state", "task_struct.state"] {
            assert_eq!(offsets(&["task_struct.a", "task_struct.b", state], "task_struct.__state").unwrap().state, 16);
        }
        for clock in ["cfs_rq.throttled_clock_pelt_time", "cfs_rq.throttled_clock_task_time"] {
            assert_eq!(offsets(&["cfs_rq.a", clock], "").unwrap().queue_throttled, 8);
        }
    }

    #[test]
    fn a_missing_field_is_absent_or_named() {
        assert_eq!(offsets(&[], "").unwrap().group_quota, ABSENT);
        let message = offsets(&[], "task_struct.sched_info.run_delay").err().unwrap().to_string();
        assert!(message.contains("no task_struct.sched_info.run_delay") && message.contains("CONFIG_SCHED_INFO"));
    }
}
