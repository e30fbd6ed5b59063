//! The `ReadFile` tool, which returns numbered lines, an image, PDF pages or notebook cells.

pub mod media;
mod notebook;
mod selection;
mod source;
mod text;

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::Path;

use harness_core::FileVersion;
use harness_media::{MediaFormat, SIGNATURE_BYTES, detect_format};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::media::{
    FileContent, MediaFileError, PdfOptions, convert_image, convert_pdf, read_bytes,
};
use self::notebook::read_notebook;
use self::selection::Selection;
use self::source::{FileSource, read_small_file};
use self::text::read_text;
use crate::access::Access;
use crate::files::metadata::require_regular_file;
use crate::files::similar_paths::MissingFile;
use crate::files::version_tracker::{compute_digest, compute_file_digest};
use crate::get_schema;
use crate::project::Project;
use crate::tool::{MissingArguments, Tool, ToolContext, ToolError, ToolOutput, parse_args};

const UNSAVED_CHANGES_NOTE: &str = "[This is the editor's buffer, with unsaved changes. Commands \
    and searches read the file on disk.]";

#[derive(Default)]
pub struct ReadTool {
    /// Whether the model accepts PDFs. Otherwise it receives their text.
    pub attaches_pdfs: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Args<'a> {
    #[schemars(extend("x-aliases" = ["path", "target_file", "notebook_path"]))]
    file_path: &'a str,
    /// First line, page or cell, from 1; negative counts from the end
    offset: Option<i64>,
    limit: Option<u64>,
    #[schemars(extend("x-hidden" = true))]
    pages: Option<&'a str>,
    // Reads a notebook as JSON text.
    #[schemars(extend("x-hidden" = true))]
    raw: Option<bool>,
}

#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error(transparent)]
    Missing(#[from] MissingFile),
    #[error(transparent)]
    Media(#[from] MediaFileError),
    #[error("is a binary file of {size} bytes; inspect it with Bash")]
    BinaryFile { size: u64 },
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Debug, thiserror::Error)]
#[error("pages: {0:?} is not a page number or a range such as \"3-5\"")]
struct InvalidPages(String);

impl Args<'_> {
    fn to_selection(&self) -> Result<Selection, ToolError> {
        match self.pages {
            None | Some("") => Ok(Selection {
                offset: self.offset.unwrap_or(1),
                limit: self.limit,
            }),
            Some(pages) => Selection::from_page_range(pages)
                .ok_or_else(|| ToolError::from_invalid_arguments(InvalidPages(pages.into()))),
        }
    }

    fn is_notebook(&self) -> bool {
        self.raw != Some(true) && self.file_path.ends_with(".ipynb")
    }
}

impl ReadTool {
    fn read_file(
        &self,
        path: &Path,
        loaded_content: Option<&[u8]>,
        args: &Args<'_>,
        selection: Selection,
        context: &ToolContext<'_>,
    ) -> Result<FileContent, ReadError> {
        let size = match loaded_content {
            Some(content) => content.len() as u64,
            None if path.try_exists()? => require_regular_file(path)?.len(),
            None => return Err(MissingFile::new(path, context.policy).into()),
        };
        let source = loaded_content.map_or(FileSource::Disk(path), FileSource::Buffer);
        if args.is_notebook()
            && let Some(content) = read_notebook(source, selection, context)
        {
            return Ok(content);
        }
        let mut signature = Vec::new();
        source
            .open_reader()?
            .take(SIGNATURE_BYTES)
            .read_to_end(&mut signature)?;
        match detect_format(&signature) {
            Some(MediaFormat::Image) => Ok(convert_image(&read_bytes(source, size)?)?),
            Some(MediaFormat::Pdf) => {
                let options = PdfOptions {
                    selection,
                    attaches_file: self.attaches_pdfs,
                    can_continue: true,
                    masker: context.masker,
                };
                Ok(convert_pdf(&read_bytes(source, size)?, &options)?)
            }
            None => read_text(source, size, selection, context)?
                .map(FileContent::from_text)
                .ok_or(ReadError::BinaryFile { size }),
        }
    }
}

impl Tool for ReadTool {
    fn get_name(&self) -> &str {
        "ReadFile"
    }

    fn get_summary(&self) -> &str {
        "Read a file from disk"
    }

    fn get_description(&self) -> &str {
        "Read a text file, with line numbers, or an image, PDF or notebook. The result says where to continue a long one."
    }

    fn get_parameters(&self) -> Cow<'_, Value> {
        get_schema!(Args)
    }

    fn get_access(&self, args: &Value, project: &Project) -> Result<Access, ToolError> {
        let args: Args = parse_args(args)?;
        Ok(Access::Read(project.resolve_path(args.file_path)))
    }

    fn run_call(
        &self,
        args: &Value,
        context: &mut ToolContext<'_>,
    ) -> Result<ToolOutput, ToolError> {
        let args: Args = parse_args(args)?;
        let project = context.project;
        let path = project.resolve_path(args.file_path).real;
        let buffer_result = match context.client_files {
            Some(client_files) => client_files.read_unsaved_content(&path),
            None => Ok(None),
        };
        let content = match &buffer_result {
            Ok(Some(unsaved_content)) => Some(Cow::from(unsaved_content.as_slice())),
            _ => read_small_file(&path).map(Cow::from),
        };
        // The digest is computed first, so that a change during the read makes the next edit fail.
        let digest = match &content {
            Some(content) => Some(compute_digest(content)),
            None => compute_file_digest(&path),
        };
        let version = FileVersion::new(project.format_root_relative_path(&path), digest);
        let content = self
            .read_file(
                &path,
                content.as_deref(),
                &args,
                args.to_selection()?,
                context,
            )
            .map_err(|error| ToolError::from_file(project, &path, error))?;
        context.output.write_all(content.text.as_bytes())?;
        match buffer_result {
            Ok(Some(_)) => write!(context.output, "\n{UNSAVED_CHANGES_NOTE}")?,
            Err(error) if path.starts_with(&project.root) => write!(
                context.output,
                "\n[This is the file on disk. The editor did not return its buffer: {error}]"
            )?,
            Ok(None) | Err(_) => {}
        }
        Ok(ToolOutput {
            images: content.attachments,
            files: vec![version],
            ..ToolOutput::default()
        })
    }

    fn route_prompt(&self, prompt: &str, project: &Project) -> Result<Value, MissingArguments> {
        let path = list_path_candidates(prompt)
            .into_iter()
            .find(|path| project.resolve_path(path).real.is_file())
            .ok_or(MissingArguments {
                description: "the path of an existing file",
            })?;
        Ok(json!({"file_path": path}))
    }
}

/// Lists the parts of `prompt` that may be a path: quoted texts, all text after the first word, and
/// each word with and without its punctuation.
fn list_path_candidates(prompt: &str) -> Vec<&str> {
    let mut candidates: Vec<_> = prompt.split(['"', '\'', '`']).collect();
    if let Some((_, after_first_word)) = prompt.trim().split_once(' ') {
        candidates.push(after_first_word);
    }
    for word in prompt.split_whitespace() {
        let word = word.trim_start_matches(['@', '(']);
        candidates.push(word);
        candidates.push(word.trim_end_matches(['.', ',', ';', ':', '!', '?', ')']));
    }
    candidates
}

#[cfg(test)]
mod tests;
