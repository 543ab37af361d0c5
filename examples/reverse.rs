//! Steps backwards from a thread's last instruction, and prints each source line that it comes to.
//!
//!     cargo run --example reverse -- testdata/pt/perf.data testdata/pt 20

use auxtrace::Opener;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [path, symfs, count] = &arguments[..] else {
        return Err("usage: reverse CAPTURE SYMFS LINES".into());
    };
    let mut cursor = Opener::new().symfs(symfs).open(path)?.decoder().cursor()?;
    cursor.seek_end()?;

    let (mut left, mut chosen, mut shown) = (count.parse::<usize>()?, None, None);
    while left != 0
        && let Some(batch) = cursor.previous_batch()?
    {
        // A batch is oldest first, whichever way the cursor moves.
        let mut instructions = Vec::new();
        batch.for_each(|flow| {
            let locations = flow.instructions().map(|address| flow.locate(address));
            instructions.extend(flow.numbers().zip(locations).map(|it| (flow.thread(), it)));
        });
        for (thread, (number, location)) in instructions.into_iter().rev() {
            if left != 0
                && thread == *chosen.get_or_insert(thread)
                && let Some((file, line)) = location.and_then(|location| location.line())
                && shown.replace((file.clone(), line)) != Some((file.clone(), line))
            {
                println!("thread {}, instruction {number}: {file}:{line}", thread.tid);
                left -= 1;
            }
        }
    }
    Ok(())
}
