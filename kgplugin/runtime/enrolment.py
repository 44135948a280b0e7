"""Brings the register in step with a server: new, renamed and dropped users, and new and restored databases."""

import hashlib
import os
import uuid
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from kgplugin.paths import name_of, private_folder, stem_of, sweep_drafts
from kgplugin.runtime.register import GRAPHS, MODELS, Contents, DatabaseEntry, Owner
from kgplugin.store.database import Identity

_DRAFTS_OF_0_1 = "." + "[a-z0-9_]" * 8


@dataclass(frozen=True)
class Enrolment:
    """Changes `contents`. Without the jar there are no `users` and no ids, so names must do."""

    root: Path
    contents: Contents
    identity: Identity
    users: dict[str, str] | None

    def database(self, name: str) -> DatabaseEntry:
        entry = self._known(name) or self._new(name)
        entry.name, entry.store, entry.dropped = name, self.identity.store, False
        entry.id = self.identity.database or entry.id
        for other in self.contents.databases:
            other.dropped |= other is not entry and (other.server, other.name) == (entry.server, name)
        if self.users is not None:
            self._follow(entry, self.users)
        return entry

    def owner(self, entry: DatabaseEntry, user: str, user_id: str | None) -> Owner:
        for owner in entry.owners:
            if owner.user_id == user_id if user_id else owner.user == user and not owner.dropped:
                return owner
        folder = _folder_by_name(entry, user)
        exists = (self.root / folder).exists()
        is_free = folder not in self.contents.folders() and not (exists and user_id and entry.migrated)
        # What version 0.1.0 wrote into the graph knows its owner by name.
        id_ = user if exists and is_free else user_id or user
        if any(owner.id == id_ for owner in entry.owners):
            id_ = user_id or str(uuid.uuid4())
        entry.owners.append(Owner(id_, folder if is_free else _new_folder(), user, user_id))
        return entry.owners[-1]

    def _known(self, name: str) -> DatabaseEntry | None:
        server, id_, store = self.identity.server, self.identity.database, self.identity.store
        here = [entry for entry in self.contents.databases if entry.server == server]
        same = [entry for entry in here if id_ and entry.id == id_]
        named = [entry for entry in here if entry.name == name and not entry.dropped]
        return next(iter(same + [entry for entry in named if not (id_ and entry.id) or entry.store == store]), None)

    def _new(self, name: str) -> DatabaseEntry:
        """A restored database gets copies, since the one that it came from may still be in use."""
        entry = DatabaseEntry(self.identity.server, name, self.identity.database, self.identity.store)
        origins = [other for other in self.contents.databases if other.store == entry.store]
        if origin := min(origins, key=lambda other: (other.dropped, other.name != name), default=None):
            # A copy that version 0.1.0 already served has models of its own.
            owners = [owner for owner in origin.owners if not (self.root / _folder_by_name(entry, owner.user)).exists()]
            entry.owners = [self._copy(owner, origin.server != entry.server) for owner in owners]
        self.contents.databases.append(entry)
        return entry

    def _copy(self, owner: Owner, from_another_server: bool) -> Owner:
        copy = replace(owner, folder=_new_folder(), published=dict(owner.published))
        for part in MODELS, GRAPHS:
            for file in (self.root / owner.folder / part).glob("[!.]*"):
                # Files are only ever replaced, never changed, so a link is as good as a copy.
                os.link(file, private_folder(self.root / copy.folder / part) / file.name)
        if from_another_server and owner.user_id and not owner.dropped:
            copy.user_id = None
            copy.dropped = self.users is not None and owner.user not in self.users
        return copy

    def _follow(self, entry: DatabaseEntry, users: dict[str, str]) -> None:
        names = {id_: name for name, id_ in users.items()}
        taken = {owner.user_id for owner in entry.owners}
        for owner in entry.owners:
            if owner.user_id:
                owner.user, owner.dropped = names.get(owner.user_id, owner.user), owner.user_id not in names
            elif not owner.dropped and owner.user in users:
                owner.dropped = users[owner.user] in taken
                owner.user_id = None if owner.dropped else users[owner.user]
        if not entry.migrated:
            # All at once, so that no folder is left waiting for a later user of its name.
            for name, id_ in users.items():
                if (self.root / _folder_by_name(entry, name)).exists():
                    self.owner(entry, name, id_)
            entry.migrated = True


def tidy(root: Path) -> None:
    """Remove the partial files that a kill left, and give files of version 0.1.0 names that no case can confuse."""
    for folder in root.glob("*/*/"):
        sweep_drafts(folder)
        sweep_drafts(folder, _DRAFTS_OF_0_1)
        for file in list(folder.glob("[!.]*")) if folder.name in (MODELS, GRAPHS) else ():
            if (renamed := file.with_stem(stem_of(name_of(file)))) != file and not renamed.exists():
                file.rename(renamed)


def _folder_by_name(entry: DatabaseEntry, user: str) -> str:
    """Where version 0.1.0 kept a user's files."""
    return hashlib.sha256(f"{entry.server}/{entry.name}\0{user}".encode()).hexdigest()[:20]


def _new_folder() -> str:
    return uuid.uuid4().hex[:20]
