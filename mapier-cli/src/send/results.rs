//! `--results`: a batch's own columns, with the ledger's verdict beside each row.

mod cells;
mod destination;

use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::Context;

use super::checker::LedgerChecker;
use super::spool::Spool;
use crate::batch::verdict_columns;
use crate::output::csv::{BYTE_ORDER_MARK, write_record};
use crate::output::note;
use crate::settings::LedgerLocation;
use cells::VerdictCells;
use destination::Destination;

pub(super) struct ResultsFile(Destination);

impl ResultsFile {
    /// Refuses a path that cannot be written, or that is the batch file or the ledger.
    pub(super) fn new(path: &Path, batch: &Path, ledger: &LedgerLocation) -> anyhow::Result<Self> {
        let destination = Destination::new(path, batch, ledger.file().as_deref());
        let refused = || format!("cannot write --results {}", path.display());
        destination.map(Self).with_context(refused)
    }

    /// Replaces the file with what the ledger says now. It needs no client, so it also works after
    /// a failed run or a dry run. The spool must have kept its cells.
    ///
    /// If the ledger cannot be read, the file is still written, with `unchecked` rows, and then this
    /// fails. Leaving an earlier file would show rows as unsent that have been sent since.
    pub(super) async fn write(&self, spool: &Spool, checker: &LedgerChecker) -> anyhow::Result<()> {
        let path = self.0.path().display();
        let mut verdicts = VerdictCells::new(checker);
        self.replace(spool, &mut verdicts).await.with_context(|| {
            format!("cannot write {path}, so do not rely on it; the ledger has the verdicts")
        })?;
        (verdicts.finish()).with_context(|| format!("{path} lacks verdicts"))?;
        note::info(format_args!("The results are in {path}"));
        Ok(())
    }

    async fn replace(&self, spool: &Spool, verdicts: &mut VerdictCells<'_>) -> io::Result<()> {
        let columns = &spool.layout.columns;
        // A results file that is sent as a batch gets new verdicts in place of its old ones.
        let old_verdicts = verdict_columns::find(columns).unwrap_or_default();
        let own_indexes = || (0..columns.len()).filter(|index| !old_verdicts.contains(index));
        // A spreadsheet that saves with semicolons also expects them.
        let has_semicolons = spool.layout.separator == Some(b';');
        let separator = if has_semicolons { ";" } else { "," };

        let mut file = BufWriter::new(self.0.temporary_file()?);
        file.write_all(BYTE_ORDER_MARK.as_bytes())?;
        let own: Vec<_> = own_indexes().map(|index| columns[index].as_str()).collect();
        let added = verdict_columns::names(&own);
        let header = own.into_iter().chain(added.iter().map(String::as_str));
        write_record(&mut file, separator, header)?;
        for rows in spool.chunks()? {
            let rows = rows?;
            for (row, added) in rows.iter().zip(verdicts.for_rows(&rows).await) {
                let own =
                    own_indexes().map(|index| row.cells.get(index).map_or("", String::as_str));
                let cells = own.chain(added.iter().map(String::as_str));
                write_record(&mut file, separator, cells)?;
            }
        }
        self.0.replace_with(file.into_inner()?)
    }
}
