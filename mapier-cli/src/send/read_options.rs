//! The options that say how a batch file is read.

use encoding_rs::Encoding;

use crate::batch::Options;
use crate::exit::Usage;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Batches")]
pub(super) struct ReadOptions {
    /// The file's own name for key, conversation or text, as in text=Message; repeat it for each
    #[arg(long = "column", value_name = "FIELD=NAME", conflicts_with_all = ["conversation", "kind"])]
    columns: Vec<String>,
    /// The file's encoding, such as windows-1252 for Excel's plain CSV [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = encoding, conflicts_with_all = ["conversation", "kind"])]
    encoding: Option<&'static Encoding>,
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("name one such as windows-1252, macintosh, shift_jis, gbk or utf-16le")
}

impl ReadOptions {
    pub(super) fn options(&self) -> Result<Options, Usage> {
        let mut options = Options {
            encoding: self.encoding,
            ..Options::default()
        };
        for mapping in &self.columns {
            (options.names.set(mapping))
                .map_err(|error| Usage(format!("--column {mapping:?}: {error}")))?;
        }
        Ok(options)
    }
}
