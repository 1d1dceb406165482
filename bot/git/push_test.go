package git

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/afk/afk/issues/ghtest"
)

func TestPushSendsOnlyNewObjectsAfterBaseMoves(t *testing.T) {
	t.Parallel()
	r, server, alice := newRepoWithServer(t)
	noise := make([]byte, 100<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	alice.CommitFiles("main", "Large", fileContents{"noise": fmt.Sprintf("%x", noise)})
	work := createChildCommit(t, r, "main")
	alice.CommitFiles("main", "Move on", fileContents{"c": "c\n"})
	if err := r.Push(t.Context(), RefUpdate{BranchRef("afk/1-a"), work}); err != nil {
		t.Fatal(err)
	}
	if sent := mustSucceed(strconv.Atoi(server.Requests(ghtest.IsPush)[0].Header.Get("Content-Length"))); sent > len(noise)/10 {
		t.Errorf("Push() sent %d bytes for a 2-byte change; expected at most 10 KiB", sent)
	}
}

func TestPushRetriesWorkflowCheckTimeout(t *testing.T) {
	t.Parallel()
	r, server, _ := newRepoWithServer(t)
	update := RefUpdate{BranchRef("afk/1-a"), createChildCommit(t, r, "main")}
	server.UpdateSettings(func(s *ghtest.Settings) { s.WorkflowCheckTimeouts = maxWorkflowCheckAttempts + 1 })
	if err := r.Push(t.Context(), update); !errors.Is(err, ErrWorkflowPermission) {
		t.Errorf("Push() with a timeout on every attempt = %v; expected ErrWorkflowPermission", err)
	}
	if err := r.Push(t.Context(), update); err != nil {
		t.Errorf("Push() with a timeout on the first attempt = %v; expected nil", err)
	}
}

func TestPushDeletesOnlyTemporaryRefs(t *testing.T) {
	t.Parallel()
	r, server, _ := newRepoWithServer(t)
	commit := createChildCommit(t, r, "main")
	for ref, isDeletable := range map[string]bool{
		"refs/afk/saved/1/a": true, "refs/afk/unsigned/1/a": true,
		"refs/afk/ledger": false, "refs/afk/tasks/1": false, "refs/afk/saved-x/1": false, "refs/heads/afk/saved/1": false,
	} {
		if err := r.Push(t.Context(), RefUpdate{ref, commit}); err != nil {
			t.Fatal(err)
		}
		err := r.Push(t.Context(), NewDeletion(ref))
		if updates := server.RefUpdates(); (err == nil) != isDeletable || (updates[len(updates)-1].New == "") != isDeletable {
			t.Errorf("Push(NewDeletion(%s)) = %v; expected deletion = %v", ref, err, isDeletable)
		}
	}
	for _, update := range []RefUpdate{NewDeletion("refs/afk/saved/../ledger"), NewDeletion("refs/afk/saved/*"), {Ref: "refs/afk/saved/1/a"}} {
		if err := r.Push(t.Context(), update); !errors.Is(err, ErrPushRejected) {
			t.Errorf("Push(%+v) = %v; expected ErrPushRejected", update, err)
		}
	}
}
