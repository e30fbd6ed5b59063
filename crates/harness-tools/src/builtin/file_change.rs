//! Plans the changes of one call in memory, so that a call that cannot be applied writes nothing.

use std::error::Error;
use std::path::PathBuf;
use std::rc::Rc;
use std::{fs, io};

use harness_core::FileVersion;
use harness_os::attributes::FileAttributes;
use harness_secrets::{FileSecrets, PlaceholderError};

use crate::files::client::BufferFormat;
use crate::files::encoding::{FileEncoding, UnencodableCharacter, decode_content, has_only_crlf};
use crate::files::metadata::require_regular_file;
use crate::files::similar_paths::MissingFile;
use crate::files::version_tracker::{MAX_HASHED_BYTES, compute_digest};
use crate::tool::{FileContext, ToolError};

/// The limit on the total size of the files that one call changes.
const MAX_TOTAL_BYTES: u64 = 256 << 20;
const STALE_VERSION_NOTE: &str = "the file had changed since you last read it; the edit was \
    applied to its current content";

#[derive(Debug, thiserror::Error)]
enum ChangeError {
    #[error("larger than {} MiB", MAX_HASHED_BYTES >> 20)]
    TooLarge,
    #[error("the files of this call exceed {} MiB; split it", MAX_TOTAL_BYTES >> 20)]
    TotalTooLarge,
    #[error("the file is read-only")]
    ReadOnly,
    #[error("the file has changed since you last read it; read it again with ReadFile first")]
    StaleVersion,
    #[error(
        "the file exists and you have not read it in this session; use ReadFile first, or edit it"
    )]
    Unread,
    #[error(
        "old_string is empty, but the file has content; give the text to replace, or use WriteFile"
    )]
    HasContent,
    #[error("is a symbolic link; remove or move it with Bash")]
    Symlink,
    #[error("the destination of the move exists; delete it earlier in the patch to replace it")]
    DestinationExists,
    #[error("has unsaved changes in the editor; ask the user to save or discard them first")]
    UnsavedChanges,
    #[error(
        "not changed, because the editor may have unsaved changes and did not return them: {0}"
    )]
    BufferUnavailable(#[source] io::Error),
    #[error("not valid UTF-16")]
    InvalidUtf16,
    #[error("\u{FFFD} stands for invalid bytes that you cannot see; edit around them")]
    OverwritesInvalidBytes,
    #[error("the file has changed since you last read it; {0}")]
    StaleEdit(#[source] Box<dyn Error + Send + Sync>),
    #[error(transparent)]
    Edit(Box<dyn Error + Send + Sync>),
    #[error(transparent)]
    Missing(MissingFile),
    #[error(transparent)]
    Unencodable(#[from] UnencodableCharacter),
    #[error(transparent)]
    Placeholder(#[from] PlaceholderError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The file that an edit applies to.
#[derive(Clone, Copy)]
pub struct EditInput<'a> {
    /// In UTF-8 or an unknown superset of ASCII, without a byte order mark.
    pub content: &'a [u8],
    pub encoding: FileEncoding,
    pub secrets: &'a FileSecrets<'a>,
    /// The file has changed since the model read it, so only a unique match may be replaced.
    pub is_stale: bool,
}

/// The result of an edit, in the encoding of [`EditInput::content`].
#[derive(Debug)]
pub struct EditedContent {
    pub content: Vec<u8>,
    /// What the model must know about how the edit was applied.
    pub notes: Vec<String>,
}

/// The planned change of one path. A content is `None` if the file does not exist.
#[derive(Default)]
pub struct FileChange {
    pub path: PathBuf,
    old_content: Option<Rc<Vec<u8>>>,
    pub old_attributes: Option<FileAttributes>,
    /// It shares the allocation of `old_content` until the first edit.
    new_content: Option<Rc<Vec<u8>>>,
    /// The index of the change whose file is moved to `path`.
    pub source_index: Option<usize>,
    /// Whether `new_content` has text that the model has not read.
    pub is_unread: bool,
    pub notes: Vec<String>,
    /// Whether `old_content` is the editor's buffer, and differs from the file on disk.
    pub has_unsaved_changes: bool,
    /// `Some` if the file is written through the editor.
    pub buffer_format: Option<BufferFormat>,
    is_stale: bool,
}

/// Validated changes that have not been written yet. Each operation sees the result of the earlier
/// ones.
pub struct ChangeSet<'a> {
    pub context: FileContext<'a>,
    /// One for each path, in the order in which they were first named.
    pub changes: Vec<FileChange>,
    /// Whether the diff names each file.
    pub has_diff_headers: bool,
    total_bytes: u64,
}

impl<'a> ChangeSet<'a> {
    pub fn new(context: FileContext<'a>) -> Self {
        Self {
            context,
            changes: Vec::new(),
            has_diff_headers: false,
            total_bytes: 0,
        }
    }

    /// Plans to replace the content of the existing file `path` with the result of `compute_edit`.
    pub fn edit_file<E: Error + Send + Sync + 'static>(
        &mut self,
        path: &str,
        compute_edit: impl FnOnce(&EditInput<'_>) -> Result<EditedContent, E>,
    ) -> Result<(), ToolError> {
        let index = self.open_existing_file(path)?;
        let result = self.changes[index].apply_edit(self.context, compute_edit);
        result.map_err(|error| self.create_error(index, error))
    }

    /// Plans to create `path` with `text`, or to replace a file that the model has read.
    pub fn write_file(&mut self, path: &str, text: &str) -> Result<(), ToolError> {
        let index = self.open_file(path)?;
        let result = self.changes[index].replace_content(self.context, text);
        result.map_err(|error| self.create_error(index, error))
    }

    /// Fails unless `path` is missing or empty.
    pub fn require_no_content(&mut self, path: &str) -> Result<(), ToolError> {
        let index = self.open_file(path)?;
        match self.changes[index].get_new_content() {
            None | Some([]) => Ok(()),
            Some(_) => Err(self.create_error(index, ChangeError::HasContent)),
        }
    }

    /// Plans to delete `path`, unless it has changed since the model read it.
    pub fn delete_file(&mut self, path: &str) -> Result<(), ToolError> {
        let index = self.open_removable_file(path)?;
        let change = &mut self.changes[index];
        if change.is_stale {
            return Err(self.create_error(index, ChangeError::StaleVersion));
        }
        change.new_content = None;
        change.source_index = None;
        Ok(())
    }

    /// Plans to move the content and the attributes of `source_path` to a path that has no file.
    pub fn move_file(&mut self, source_path: &str, new_path: &str) -> Result<(), ToolError> {
        let source_index = self.open_removable_file(source_path)?;
        let index = self.open_file(new_path)?;
        // A move to the same path changes nothing.
        let Ok([source, destination]) = self.changes.get_disjoint_mut([source_index, index]) else {
            return Ok(());
        };
        if destination.new_content.is_some() {
            return Err(self.create_error(index, ChangeError::DestinationExists));
        }
        destination.new_content = source.new_content.take();
        destination.source_index = source.source_index.take().or(Some(source_index));
        destination.is_unread = source.is_unread;
        destination.is_stale = source.is_stale;
        destination.notes.append(&mut source.notes);
        Ok(())
    }

    fn open_removable_file(&mut self, path: &str) -> Result<usize, ToolError> {
        // The real path of a link is its target, which the model does not mean to remove.
        let project = self.context.project;
        for link_path in [project.resolve_path(path).lexical, project.cwd.join(path)] {
            if link_path.is_symlink() {
                let error = ChangeError::Symlink;
                return Err(ToolError::from_file(project, &link_path, error));
            }
        }
        let index = self.open_existing_file(path)?;
        // The editor cannot remove a file, so its buffer would outlive it.
        if self.changes[index].has_unsaved_changes {
            return Err(self.create_error(index, ChangeError::UnsavedChanges));
        }
        Ok(index)
    }

    fn open_existing_file(&mut self, path: &str) -> Result<usize, ToolError> {
        let index = self.open_file(path)?;
        let change = &self.changes[index];
        if change.new_content.is_none() {
            let error = MissingFile::new(&change.path, self.context.policy);
            return Err(self.create_error(index, ChangeError::Missing(error)));
        }
        Ok(index)
    }

    /// Returns the index of the change of `path`. The first call reads the file.
    fn open_file(&mut self, path: &str) -> Result<usize, ToolError> {
        let path = self.context.project.resolve_path(path).real;
        if let Some(index) = self.changes.iter().position(|change| change.path == path) {
            return Ok(index);
        }
        let index = self.changes.len();
        self.changes.push(FileChange {
            path,
            ..FileChange::default()
        });
        let result = self.read_file(index);
        result.map_err(|error| self.create_error(index, error))?;
        Ok(index)
    }

    fn read_file(&mut self, index: usize) -> Result<(), ChangeError> {
        self.read_disk_content(index)?;
        let change = &mut self.changes[index];
        change.read_buffer(self.context)?;
        let Some(content) = &change.old_content else {
            return Ok(());
        };
        let version = FileVersion::new(
            self.context.project.format_root_relative_path(&change.path),
            Some(compute_digest(content)),
        );
        let file_versions = self.context.file_versions;
        change.is_stale = file_versions.has_stale_version(&version);
        change.is_unread =
            !content.is_empty() && (change.is_stale || !file_versions.has_read(&version.path));
        change.new_content = Some(Rc::clone(content));
        Ok(())
    }

    fn read_disk_content(&mut self, index: usize) -> Result<(), ChangeError> {
        let change = &mut self.changes[index];
        let metadata = match require_regular_file(&change.path) {
            Ok(metadata) if metadata.len() > MAX_HASHED_BYTES => return Err(ChangeError::TooLarge),
            Ok(metadata) if metadata.permissions().readonly() => return Err(ChangeError::ReadOnly),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            result => result?,
        };
        self.total_bytes += metadata.len();
        if self.total_bytes > MAX_TOTAL_BYTES {
            return Err(ChangeError::TotalTooLarge);
        }
        change.old_content = Some(fs::read(&change.path)?.into());
        change.old_attributes = Some(FileAttributes::read_attributes(&change.path, &metadata));
        Ok(())
    }

    fn create_error(&self, index: usize, error: ChangeError) -> ToolError {
        ToolError::from_file(self.context.project, &self.changes[index].path, error)
    }
}

impl FileChange {
    pub fn get_old_content(&self) -> Option<&[u8]> {
        self.old_content.as_deref().map(Vec::as_slice)
    }

    pub fn get_new_content(&self) -> Option<&[u8]> {
        self.new_content.as_deref().map(Vec::as_slice)
    }

    /// Replaces `old_content` with the editor's unsaved version, and selects how it is written.
    fn read_buffer(&mut self, context: FileContext<'_>) -> Result<(), ChangeError> {
        let Some(client_files) = context.client_files else {
            return Ok(());
        };
        // Editors reject the paths outside their project, with any error.
        let is_in_project = self.path.starts_with(&context.project.root);
        match client_files.read_buffer(&self.path, self.get_old_content()) {
            Ok(Some(buffer)) => {
                self.buffer_format = buffer.format;
                self.has_unsaved_changes = buffer.unsaved_content.is_some();
                if self.has_unsaved_changes && buffer.format.is_none() {
                    return Err(ChangeError::UnsavedChanges);
                }
                self.old_content = buffer
                    .unsaved_content
                    .map(Rc::new)
                    .or(self.old_content.take());
            }
            Ok(None) if is_in_project && self.old_content.is_none() => {
                self.buffer_format = Some(BufferFormat::default());
            }
            Err(error) if is_in_project || error.kind() == io::ErrorKind::Interrupted => {
                return Err(ChangeError::BufferUnavailable(error));
            }
            Ok(None) | Err(_) => {}
        }
        Ok(())
    }

    fn apply_edit<E: Error + Send + Sync + 'static>(
        &mut self,
        context: FileContext<'_>,
        compute_edit: impl FnOnce(&EditInput<'_>) -> Result<EditedContent, E>,
    ) -> Result<(), ChangeError> {
        let content = self.get_new_content().unwrap_or_default();
        let encoding = FileEncoding::from_content(content);
        let decoded_content = decode_content(content);
        if encoding.is_utf16() && decoded_content.has_invalid_bytes {
            return Err(ChangeError::InvalidUtf16);
        }
        let secrets = FileSecrets::new(context.masker, &decoded_content.text);
        let input = EditInput {
            content: encoding.get_editable_bytes(content, &decoded_content),
            encoding,
            secrets: &secrets,
            is_stale: self.is_stale,
        };
        let edited = compute_edit(&input).map_err(|error| {
            if self.is_stale {
                ChangeError::StaleEdit(error.into())
            } else {
                ChangeError::Edit(error.into())
            }
        })?;
        let new_content = encoding.encode_edited_bytes(edited.content)?;
        secrets.check_new_text(&decode_content(&new_content).text)?;
        self.new_content = Some(new_content.into());
        self.notes.extend(edited.notes);
        if self.is_stale {
            self.notes.push(STALE_VERSION_NOTE.into());
        }
        Ok(())
    }

    /// Checks that `text` loses or exposes nothing that the model cannot see.
    fn replace_content(&mut self, context: FileContext<'_>, text: &str) -> Result<(), ChangeError> {
        if self.new_content.is_some() && self.is_stale {
            return Err(ChangeError::StaleVersion);
        }
        if self.new_content.is_some() && self.is_unread {
            return Err(ChangeError::Unread);
        }
        // A file that a patch deletes and adds again keeps its encoding and its secrets.
        let content = self.get_new_content().or(self.get_old_content());
        let content = content.unwrap_or_default();
        let decoded_content = decode_content(content);
        let secrets = FileSecrets::new(context.masker, &decoded_content.text);
        let mut text = secrets.restore_values(text);
        // The model reads and writes LF, so the CRLF line endings of a file are restored.
        if has_only_crlf(&decoded_content.text) && !text.contains('\r') {
            text = text.replace('\n', "\r\n");
        }
        let new_content = FileEncoding::from_content(content).encode_text(&text)?;
        if decoded_content.has_invalid_bytes && text.contains(char::REPLACEMENT_CHARACTER) {
            return Err(ChangeError::OverwritesInvalidBytes);
        }
        secrets.check_new_text(&text)?;
        self.new_content = Some(new_content.into());
        self.is_stale = false;
        self.is_unread = false;
        Ok(())
    }
}
