use super::*;

/// The bytes, and the number of pieces.
fn rewrite_within(json: &str, most_bytes: usize) -> (Option<Vec<u8>>, usize) {
    let (mut rewriter, mut pieces) = (Rewriter::new(json.len(), most_bytes), 1);
    loop {
        match rewriter.advance(json.as_bytes()) {
            Poll::Ready(is_whole) => return (is_whole.then_some(rewriter.bytes), pieces),
            Poll::Pending => pieces += 1,
        }
    }
}

fn rewrite(json: &str) -> Option<Vec<u8>> {
    rewrite_within(json, usize::MAX).0
}

#[test]
fn values_are_written_as_cpython_reads_them() {
    let cases: [(&str, &[u8]); 10] = [
        (" [null, true,\nfalse] ", b"[\x03\0\0\0NTF"),
        ("[[],{}]", b"[\x02\0\0\0[\0\0\0\0{0"),
        ("-2", b"i\xfe\xff\xff\xff"),
        ("-0", b"i\0\0\0\0"),
        ("2147483648", b"l\x03\0\0\0\0\0\0\0\x02\0"),
        ("-2147483649", b"l\xfd\xff\xff\xff\x01\0\0\0\x02\0"),
        ("15e-1", b"g\0\0\0\0\0\0\xf8\x3f"),
        (r#""\u00e9\n""#, b"u\x03\0\0\0\xc3\xa9\n"),
        (r#""\ud83d\ude00""#, b"u\x04\0\0\0\xf0\x9f\x98\x80"),
        (r#"["a","a","a"]"#, b"[\x03\0\0\0z\x01a\xfa\x01ar\0\0\0\0"),
    ];
    for (json, bytes) in cases {
        assert_eq!(rewrite(json).as_deref(), Some(bytes), "{json}");
    }
}

#[test]
fn what_is_not_plain_json_stays_text() {
    let (deep, long) = ("[".repeat(200) + &"]".repeat(200), "9".repeat(39));
    let cases = r#"NaN -Infinity 01 1. .5 1e - +1 [1,] [,1] [1}  {"a":1,} {"a"} {1:1} {] [1]] [1 tru "a "\x" "\u12" "\u+123" "\ud83d" "\ude00\ud83d" "#;
    for json in cases.split(' ').chain(["\"\n\"", "1 2", &deep, &long]) {
        assert_eq!(rewrite(json), None, "{json}");
    }
}

#[test]
fn long_text_takes_several_pieces_and_keeps_to_its_limit() {
    let json = format!("[{}1]", "1,".repeat(PIECE_BYTES * 2));
    let (bytes, pieces) = rewrite_within(&json, usize::MAX);
    assert_eq!((bytes.unwrap().len(), pieces), (10 * PIECE_BYTES + 10, 5));
    assert_eq!(rewrite_within(&json, PIECE_BYTES), (None, 1));
}
