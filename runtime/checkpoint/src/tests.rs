use super::*;

const MIB: usize = 1 << 20;
const IMAGE: &[u8; 32] = &[7; 32];

fn file(name: &str, size: usize) -> Entry {
    Entry::File {
        path: name.into(),
        contents: vec![b'x'; size].into(),
    }
}

fn increment(base: usize, added: &[Entry]) -> Vec<u8> {
    write_increment(IMAGE, &Ledger::default(), base, added)
}

fn entries(series: &[Vec<u8>], budget: usize) -> Result<Vec<Entry>, CheckpointError> {
    read(&series.concat(), budget).map(|saved| saved.entries)
}

fn with_killed_output(stdout: String) -> Ledger {
    Ledger {
        convention: "values".into(),
        salt: [1; 16],
        next_call: 2,
        calls_by_tool: [("fetch".into(), 3)].into(),
        cpu_microseconds: 4,
        slept_microseconds: 5,
        killed: Some(KilledCell {
            stderr: stdout.clone(),
            stdout,
            return_code: 137,
            limit: Some("cpu".into()),
        }),
    }
}

#[test]
fn the_last_frame_gives_the_ledger_and_the_image() {
    let (ledger, journal) = (
        with_killed_output("dying".into()),
        [file("a", 1), file("b", 9999)],
    );
    let series = [
        increment(0, &journal[..1]),
        write(&[8; 32], &ledger, &journal, 1),
    ];
    let saved = read(&series.concat(), MIB).unwrap();
    assert_eq!(
        (saved.image, saved.ledger, &*saved.entries),
        ([8; 32], ledger, &journal[..])
    );
}

#[test]
fn every_short_series_reads_as_its_frames_applied_in_order() {
    // Each of four frames keeps none, half or all of the entries, and adds up to two.
    for mut choices in 0..9usize.pow(4) {
        let (mut series, mut expected) = (Vec::new(), Vec::new());
        for frame in 0..4 {
            expected.truncate(expected.len() * (choices % 3) / 2);
            let added: Vec<_> = (0..choices / 3 % 3)
                .map(|n| file("f", frame * 2 + n))
                .collect();
            series.push(increment(expected.len(), &added));
            expected.extend(added);
            choices /= 9;
        }
        assert_eq!(entries(&series, MIB), Ok(expected));
    }
}

#[test]
fn what_was_rolled_back_does_not_count_against_the_budget() {
    let (mut series, mut kept) = (Vec::new(), Vec::new());
    for number in 0..50 {
        series.push(increment(
            number,
            &[file("kept", number), file("dropped", 2 * MIB)],
        ));
        series.push(increment(number + 2, &[file("dropped", 2 * MIB)]));
        kept.push(file("kept", number));
    }
    assert_eq!(entries(&series, MIB), Err(CheckpointError::TooLarge(1)));
    series.push(increment(50, &[]));
    assert_eq!(entries(&series, MIB), Ok(kept));
}

#[test]
fn entries_that_together_exceed_the_budget_are_refused() {
    let series: Vec<_> = (0..3)
        .map(|n| increment(n, &[file("f", MIB / 2 - 999)]))
        .collect();
    assert_eq!(entries(&series[..2], MIB).unwrap().len(), 2);
    assert_eq!(entries(&series, MIB), Err(CheckpointError::TooLarge(1)));
}

#[test]
fn a_killed_cell_has_room_for_its_output_and_no_more() {
    let ledger = with_killed_output("\u{fffd}".repeat(2 * MIB));
    let saved = write(IMAGE, &ledger, &[], 0);
    assert!(read_within(&saved, 0, 2 * MIB).unwrap().ledger == ledger);
    assert_eq!(read(&saved, MIB).err(), Some(CheckpointError::TooLarge(1)));
}

#[test]
fn a_missing_increment_is_named() {
    let missing = Err(CheckpointError::Corrupt("an earlier increment is missing"));
    assert_eq!(entries(&[increment(1, &[])], MIB), missing);
    assert_eq!(
        entries(&[increment(0, &[file("a", 1)]), increment(2, &[])], MIB),
        missing
    );
}

#[test]
fn contents_must_be_whole_and_of_their_stated_size() {
    let contents = postcard::to_stdvec(&(0u64, Ledger::default(), file("a", 9))).unwrap();
    let malformed = Err(CheckpointError::Corrupt("its contents are malformed"));
    assert_eq!(
        entries(&[frame(IMAGE, &contents[..contents.len() - 1])], MIB),
        malformed
    );

    let without_entry = contents.len() - 13;
    for size in [without_entry, contents.len() + 1] {
        let mut saved = frame(IMAGE, &contents);
        saved[42..50].copy_from_slice(&(size as u64).to_le_bytes());
        saved.truncate(saved.len() - 4);
        saved.extend(crc32fast::hash(&saved).to_le_bytes());
        let wrong_size = CheckpointError::Corrupt("it does not expand to its stated size");
        assert_eq!(entries(&[saved], MIB), Err(wrong_size));
    }
}
