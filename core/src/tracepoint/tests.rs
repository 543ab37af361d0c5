use proptest::prelude::*;

use super::*;

const FIELDS: &str = "name: probe
ID: 258
format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;

\tfield:char comm[TASK_COMM_LEN];\toffset:8;\tsize:8;\tsigned:0;
\tfield:short delta;\toffset:16;\tsize:2;\tsigned:1;
\tfield:u16 state;\toffset:18;\tsize:2;\tsigned:0;
\tfield:__u8 host[4];\toffset:20;\tsize:4;\tsigned:0;
\tfield:const char * why;\toffset:24;\tsize:8;\tsigned:0;
\tfield:__data_loc char[] path;\toffset:32;\tsize:4;\tsigned:0;
\tfield:__rel_loc s16[] steps;\toffset:36;\tsize:4;\tsigned:1;
\tfield:u32 rest[];\toffset:48;\tsize:0;\tsigned:0;
";

fn probe() -> Vec<u8> {
    let parts: [&[u8]; 11] = [
        &[2, 1, 0, 0, 9, 0, 0, 0],
        b"sh\0junk\0",
        &(-3_i16).to_le_bytes(),
        &0x10d_u16.to_le_bytes(),
        &[10, 0, 0, 7],
        &0xffff_0000_0000_1000_u64.to_le_bytes(),
        &[40, 0, 4, 0],
        &[4, 0, 4, 0],
        b"/ab\0",
        &[0xff, 0xff, 2, 0],
        &[5, 0, 0, 0, 6, 0, 0, 0],
    ];
    parts.concat()
}

fn data(print: &str) -> TracingData {
    TracingData {
        long_size: 8,
        formats: [("t".into(), vec![format!("{FIELDS}\nprint fmt: {print}\n")])].into(),
        printk_formats: "0xffff000000001000 : \"idle\"\n".into(),
        ..TracingData::default()
    }
}

fn message(print: &str) -> String {
    let symbol = |address| (address == 0x1234).then(|| ("schedule".to_owned(), 0x34));
    let (decoder, bytes) = (Decoder::new(&data(print)), probe());
    decoder.decode(&bytes).unwrap().message(symbol)
}

const PLAIN: &str = "comm=sh delta=-3 state=269 host=[10,0,0,7] why=0xffff000000001000 \
                     path=/ab steps=[-1,2] rest=[5,6]";

#[test]
fn fields_have_their_types() {
    let (decoder, bytes) = (Decoder::new(&data("\"\"")), probe());
    let record = decoder.decode(&bytes).unwrap();
    let values: Vec<Value> = record.fields().map(|field| field.value).collect();
    let expected = [
        Value::Text("sh".into()),
        Value::Signed(-3),
        Value::Unsigned(0x10d),
        Value::Array([10, 0, 0, 7].map(Value::Unsigned).into()),
        Value::Pointer(0xffff_0000_0000_1000),
        Value::Text("/ab".into()),
        Value::Array([-1, 2].map(Value::Signed).into()),
        Value::Array([5, 6].map(Value::Unsigned).into()),
    ];
    assert_eq!(values, expected);
}

#[test]
fn flags_symbols_and_constant_strings_label_their_fields() {
    let print = r#""%s%s %s %s %s", REC->state & 0xff ? __print_flags(REC->state & 0xff, "|",
        { 5, "BOTH" }, { 1, "A" }, { LOST_ENUM, "B" }) : "R", REC->state & 0x100 ? "+" : "",
        __print_symbolic(REC->delta, { 3, "UP" }, { -3, "DOWN" }, { -1, ((void *)0) }),
        REC->why, REC->comm"#;
    let (decoder, bytes) = (Decoder::new(&data(print)), probe());
    let record = decoder.decode(&bytes).unwrap();
    let label = |name| record.get(name).unwrap().label;
    assert_eq!(label("state").unwrap(), "BOTH|0x8+");
    assert_eq!(label("delta").unwrap(), "DOWN");
    assert_eq!(label("why").unwrap(), "idle");
    assert_eq!(label("comm"), None);
    assert_eq!(message(print), "BOTH|0x8+ DOWN idle sh");
}

#[test]
fn one_bit_does_not_label_a_whole_field() {
    let print = r#""%s", REC->state & 1 ? "odd" : "even""#;
    let (decoder, bytes) = (Decoder::new(&data(print)), probe());
    assert_eq!(decoder.decode(&bytes).unwrap().get("state").unwrap().label, None);
}

#[test]
fn messages_follow_c() {
    #[rustfmt::skip]
    let cases = [
        (r#""%d %u %hx %lx", REC->delta, REC->delta, REC->delta, REC->delta"#, "-3 4294967293 fffd fffffffffffffffd"),
        (r#""[%5d|%-5d|%05d|%+d|%.3d]", REC->delta, REC->delta, REC->delta, 4, 4"#, "[   -3|-3   |-0003|+4|004]"),
        (r#""%#x %#06x %#o %X %#x 100%%", 255, 255, 8, 255, 0"#, "0xff 0x00ff 010 FF 0 100%"),
        (r#""%d %d %d", 1 + 2 * 3 - 4 - 1, 1 << 2 + 1 | 1, 7 & 3 == 3"#, "2 9 1"),
        (r#""%d %d %llu %lld", -1 < 1U, -1 < 1, ~0U + 0ULL, -2147483648"#, "0 1 4294967295 -2147483648"),
        (r#""%d %d %d", (u8)REC->state, (s8)0xff, ( fmode_t)(010 | 0b1)"#, "13 -1 9"),
        (r#""%d %d %c", 0 && 1 / 0, 0 ?: 5, (REC)->state ? 'y' : 'n'"#, "0 5 y"),
        (r#""%.*s|%4s|" "%s\n", 2, __get_str(path), REC->comm, "a" "\"b""#, "/a|  sh|a\"b"),
        (r#""%u %d %zu", REC->host[3], __get_rel_dynamic_array_len(steps), sizeof(long)"#, "7 4 8"),
        (r#""%pI4 %s %s", REC->host, __print_hex(REC->host, 2), __print_hex_str(REC->host, 9)"#, "10.0.0.7 0a 00 0a000007"),
        (r#""%s %s", __print_array(REC->rest, 2, sizeof(u32)), __get_bitmask(rest)"#, "{0x5,0x6} 00000006,00000005"),
        (r#""%s", __print_dynamic_array(steps, 2)"#, "{0xffff,0x2}"),
        (r#""%ps %pS %pS %p", (void *)0x1234, 0x1234, 0x99, 0"#, "schedule schedule+0x34 0x99 (nil)"),
    ];
    for (print, expected) in cases {
        assert_eq!(message(print), expected, "{print}");
    }
}

#[test]
fn what_only_the_kernel_can_print_comes_as_fields() {
    let nested = format!("\"%d\", {}1{}", "(".repeat(100_000), ")".repeat(100_000));
    let chained = format!("\"%d\", {}1", "0 ? 0 : ".repeat(100_000));
    for print in [
        r#""%u", jiffies_to_msecs(REC->state)"#,
        r#""%p", ((struct page *)vmemmap_base) + REC->state"#,
        r#""%d", ({ int x = 1; x; })"#,
        r#""%d %d", 1 / 0"#,
        r#""%d", REC->host[4]"#,
        r#""unfinished"#,
        &nested,
        &chained,
    ] {
        assert_eq!(message(print), PLAIN, "{print:.60}");
    }
}

#[test]
fn a_short_record_keeps_the_fields_that_it_has() {
    let (decoder, bytes) = (Decoder::new(&data("\"%s\", __get_str(path)")), probe());
    let record = decoder.decode(&bytes[..19]).unwrap();
    assert_eq!(record.message(|_| None), "comm=sh delta=-3");
    assert!(decoder.decode(&[3, 1]).is_none());
}

#[test]
fn a_format_with_crlf_reads_the_same() {
    let mut data = data("\"%d\", REC->delta");
    let text = &mut data.formats.get_mut("t").unwrap()[0];
    *text = text.replace('\n', "\r\n");
    let (decoder, bytes) = (Decoder::new(&data), probe());
    assert_eq!(decoder.decode(&bytes).unwrap().message(|_| None), "-3");
}

#[test]
fn tracing_data_reads_back_and_is_refused_when_cut() {
    let mut data = data("\"\"");
    data.formats.insert("ftrace".into(), vec!["name: print".into()]);
    (data.header_page, data.page_size) = ("page".into(), 65536);
    let bytes = data.to_bytes();
    assert_eq!(TracingData::from_bytes(&bytes).unwrap(), data);
    // The last word is the size of a part that old files lack.
    for length in 0..bytes.len() - 8 {
        assert!(TracingData::from_bytes(&bytes[..length]).is_err());
    }
}

#[test]
fn every_format_of_the_running_kernel_parses() {
    let all = Tracefs::system().and_then(|tracefs| tracefs.tracing_data(&tracefs.find("*:*")?));
    let data = match all {
        Ok(data) => data,
        Err(error) => return auxtrace_synth::oracle::skip(&error.to_string()),
    };
    let decoder = Decoder::new(&data);
    for (system, texts) in &data.formats {
        for text in texts {
            let format = Format::parse(system, text, data.long_size).unwrap();
            let lines = text.lines().filter(|line| line.starts_with("\tfield:"));
            let own = lines.filter(|line| !line.contains(" common_")).count();
            let mut zeros = vec![0; 8192];
            zeros[..2].copy_from_slice(&format.id.to_le_bytes());
            let record = decoder.decode(&zeros).unwrap();
            assert_eq!(record.fields().count(), own, "{text}");
            assert!(format.print.is_some(), "{text}");
            let message = record.message(|_| None);
            if format.name == "sched_switch" {
                assert!(message.contains("prev_state=R ==> next_comm="), "{message}");
            }
        }
    }
    assert!(data.formats.contains_key("sched"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damage_never_panics(edits in prop::collection::vec((any::<usize>(), any::<u8>()), 1..6)) {
        let print = r#""%*d %s %pI4", REC->state, REC->delta << 3, __print_flags(-REC->state, "|", {1, "A"}), REC->host"#;
        let (mut section, mut bytes) = (data(print).to_bytes(), probe());
        for (at, byte) in edits {
            let (in_section, in_record) = (at % section.len(), 2 + at % (bytes.len() - 2));
            (section[in_section], bytes[in_record]) = (byte % 128, byte);
        }
        let decoder = Decoder::new(&TracingData::from_bytes(&section).unwrap_or_default());
        if let Some(record) = decoder.decode(&bytes) {
            prop_assert!(record.message(|_| None).len() < 4096);
        }
    }
}
