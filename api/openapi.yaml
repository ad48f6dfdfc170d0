components:
  schemas:
    Attempt:
      properties:
        duration_ms:
          format: double
          type: number
        error:
          description: Why there is no status.
          type: string
        status:
          description: The receiver's HTTP status.
          format: int64
          type: integer
        time:
          format: date-time
          type: string
      required:
        - time
        - duration_ms
      type: object
    BisectRequest:
      additionalProperties: false
      properties:
        allow_network:
          description: Give the check the network that the branch has. Otherwise it has none.
          type:
            - boolean
            - "null"
        check:
          $ref: "#/components/schemas/ExecRequest"
          description: It passes by exiting with 0. It has no input or terminal.
        each:
          description: Run it at every commit.
          type:
            - boolean
            - "null"
        good:
          description: An ancestor at which it should pass. No earlier commit is tried.
          type:
            - string
            - "null"
      required:
        - check
      type: object
    Bisection:
      properties:
        first_bad:
          anyOf:
            - $ref: "#/components/schemas/Commit"
            - type: "null"
          description: Null unless the verdict is found. With each, the first of the failures that last until the end.
        good_probe:
          $ref: "#/components/schemas/Probe"
          description: The check at the request's good, which is run only if no later commit passed.
        last_good:
          anyOf:
            - $ref: "#/components/schemas/Commit"
            - type: "null"
          description: The latest commit at which the check was seen to pass. Null if the verdict is no_pass.
        probes:
          description: In the order they ran or, with each, oldest first.
          items:
            $ref: "#/components/schemas/Probe"
          type: array
        verdict:
          description: "found: the check passed at last_good, and failed at first_bad. passes: it passed at the last commit. no_pass: it failed wherever it was tried."
          enum:
            - found
            - passes
            - no_pass
          type: string
        warnings:
          items:
            type: string
          type:
            - array
            - "null"
      required:
        - verdict
        - first_bad
        - last_good
        - probes
      type: object
    Blame:
      properties:
        items:
          description: Oldest first. A file of the image is added by the root.
          items:
            $ref: "#/components/schemas/BlameEntry"
          type: array
        path:
          description: Absolute, with symlinks followed.
          type: string
        warnings:
          items:
            type: string
          type:
            - array
            - "null"
      required:
        - path
        - items
      type: object
    BlameEntry:
      properties:
        after:
          $ref: "#/components/schemas/File"
        before:
          $ref: "#/components/schemas/File"
        change:
          enum:
            - added
            - changed
            - removed
          type: string
        commit:
          $ref: "#/components/schemas/Commit"
        omitted:
          description: Why there is no patch.
          enum:
            - binary
            - large
          type: string
        patch:
          description: A unified diff of the text.
          type: string
        path:
          type: string
        path_bytes:
          contentEncoding: base64
          description: Set if the path is not UTF-8.
          type: string
      required:
        - commit
        - path
        - change
      type: object
    Branch:
      properties:
        active_seconds:
          description: How long the branch has had a VM.
          format: double
          type: number
        base:
          description: The commit that the branch started from.
          type: string
        created_at:
          format: date-time
          type: string
        env:
          additionalProperties:
            type: string
          type: object
        expires_at:
          description: It is released then.
          format: date-time
          type: string
        head:
          description: The newest commit.
          type: string
        host:
          description: In a fleet, the host that owns it.
          type: string
        id:
          type: string
        idle_ms:
          description: It hibernates after this long without use.
          format: int64
          type: integer
        image:
          type: string
        keep_last:
          description: It keeps the machines of this many of its last steps.
          format: int64
          type: integer
        keep_ms:
          description: It keeps the machines of its commits for this long.
          format: int64
          type: integer
        labels:
          additionalProperties:
            type: string
          type: object
        name:
          type: string
        network:
          $ref: "#/components/schemas/Egress"
        ports:
          description: Those that are published.
          items:
            $ref: "#/components/schemas/Port"
          type: array
        reason:
          description: Why the VM ended, if it was not asked to.
          type: string
        region:
          description: It runs only on hosts with this label.
          type: string
        sandbox:
          description: Shared by the branches that restores opened from one another.
          type: string
        shape:
          $ref: "#/components/schemas/Shape"
        state:
          enum:
            - creating
            - running
            - suspended
            - hibernated
            - resuming
            - released
          type: string
        throwaway:
          description: A bisect, a race or a dry run made it, and releases it.
          type: boolean
      required:
        - id
        - sandbox
        - name
        - state
        - head
        - base
        - image
        - shape
        - env
        - labels
        - network
        - ports
        - active_seconds
        - created_at
      type: object
    BranchList:
      properties:
        items:
          items:
            $ref: "#/components/schemas/Branch"
          type: array
      required:
        - items
      type: object
    BranchStorage:
      properties:
        branch:
          type: string
        exclusive_bytes:
          description: What releasing it, and no other, would free.
          format: int64
          type: integer
      required:
        - branch
        - exclusive_bytes
      type: object
    Collected:
      properties:
        branches:
          format: int64
          type: integer
        commits:
          format: int64
          type: integer
        expired:
          description: Commits whose machines retention dropped.
          format: int64
          type: integer
        freed_bytes:
          format: int64
          type: integer
      required:
        - commits
        - branches
        - expired
        - freed_bytes
      type: object
    Commit:
      properties:
        argv:
          items:
            type: string
          type:
            - array
            - "null"
        branch:
          description: The branch that made the commit.
          type: string
        command:
          description: The shell line, or argv quoted as one.
          type: string
        connections:
          description: Those that the machine opened or was refused while it ran.
          items:
            $ref: "#/components/schemas/Connection"
          type:
            - array
            - "null"
        created_at:
          format: date-time
          type: string
        cwd:
          type: string
        depth:
          description: The number of ancestors.
          format: int64
          type: integer
        desktop:
          $ref: "#/components/schemas/DesktopStep"
          description: Only in a commit of kind desktop, which has a screenshot until it expires.
        disk_only:
          description: The machine has a GPU or has shut down, so the commit holds its synced disk and no memory. Whatever starts from it boots.
          type: boolean
        duration_ms:
          description: Run time by the guest's clock.
          format: double
          type: number
        exec_id:
          type: string
        exit_code:
          description: "As a shell reports it: 128+N after signal N, and 124 after a timeout. Null without an outcome."
          format: int64
          type:
            - integer
            - "null"
        expired:
          description: Retention has dropped its machine. Its record and output remain.
          type: boolean
        fingerprint:
          $ref: "#/components/schemas/Fingerprint"
        id:
          type: string
        kind:
          description: spawn, exec, files, desktop, resize, boot, hibernate, manual, checkpoint or rollback. More may be added.
          type: string
        message:
          type: string
        metadata:
          additionalProperties:
            type: string
          description: The caller's own.
          type: object
        out_of_memory:
          description: The command failed after the guest killed one of its processes for lack of memory.
          type: boolean
        output_seq:
          description: The last frame of output that the commit holds.
          format: int64
          minimum: 0
          type: integer
        parent:
          description: Null for a root.
          type:
            - string
            - "null"
        pause_ms:
          description: How long the vCPUs stood still for it.
          format: double
          type: number
        rolled_back:
          description: "A rollback has undone it in the history of the ref that was asked for, whatever its kind. A fork of it keeps its effects. For a commit that is named by its id or a tag: its command failed, and was undone on the branch that ran it."
          type: boolean
        shape:
          $ref: "#/components/schemas/Shape"
        signal:
          description: The signal that ended the process, such as SIGKILL.
          type: string
        started_at:
          description: When its command, or the typing that it holds, started. Commits of earlier releases lack it.
          format: date-time
          type: string
        stored_bytes:
          description: What the commit added to the page store.
          format: int64
          type: integer
        tags:
          items:
            type: string
          type: array
        timed_out:
          type: boolean
        traced:
          description: It has a trace.
          type: boolean
        undoes:
          description: "Only in a commit of kind rollback: how many commits before it are undone."
          format: int64
          type: integer
        uploaded:
          description: "Only in a fleet: whether it is in S3, and so outlasts its host."
          type: boolean
          x-absent-is-not-zero: true
        user:
          type: string
      required:
        - id
        - parent
        - branch
        - kind
        - depth
        - tags
        - output_seq
        - stored_bytes
        - pause_ms
        - shape
        - fingerprint
        - created_at
        - command
        - exit_code
        - timed_out
        - out_of_memory
        - duration_ms
      type: object
    CommitList:
      properties:
        items:
          items:
            $ref: "#/components/schemas/Commit"
          type: array
      required:
        - items
      type: object
    CommitRequest:
      additionalProperties: false
      properties:
        message:
          maxLength: 4096
          type:
            - string
            - "null"
        metadata:
          additionalProperties:
            type: string
          description: The commit carries it, and can be found by it.
          type:
            - object
            - "null"
      type: object
    Connection:
      properties:
        address:
          description: IP:PORT. With no name either, this entry sums up those past the limit.
          type: string
        allowed:
          type: boolean
        count:
          format: int64
          type: integer
        name:
          description: That the guest looked up, or gave in its TLS hello.
          type: string
        protocol:
          description: dns is a lookup that was refused.
          enum:
            - tcp
            - udp
            - dns
          type: string
        reason:
          description: Why it was refused.
          type: string
        received_bytes:
          format: int64
          type: integer
        sent_bytes:
          format: int64
          type: integer
      required:
        - protocol
        - allowed
        - count
        - sent_bytes
        - received_bytes
      type: object
    Damage:
      properties:
        commits:
          items:
            type: string
          type: array
        detail:
          type: string
        images:
          items:
            type: string
          type: array
      required:
        - detail
        - commits
        - images
      type: object
    Delivery:
      properties:
        attempts:
          description: The latest, oldest first.
          items:
            $ref: "#/components/schemas/Attempt"
          type: array
        event:
          $ref: "#/components/schemas/Event"
        id:
          description: The header webhook-id of every attempt.
          type: string
        next_at:
          description: When a pending one is tried.
          format: date-time
          type: string
        state:
          enum:
            - pending
            - delivered
            - failed
          type: string
        webhook:
          type: string
      required:
        - id
        - webhook
        - state
        - event
        - attempts
      type: object
    DeliveryPage:
      properties:
        items:
          items:
            $ref: "#/components/schemas/Delivery"
          type: array
        next:
          description: The before of the next page, if there is one.
          type: string
      required:
        - items
      type: object
    DesktopRequest:
      additionalProperties: false
      properties:
        action:
          description: screenshot, click, move, drag, scroll, type or key.
          type: string
        at:
          anyOf:
            - $ref: "#/components/schemas/Point"
            - type: "null"
          description: Where to click, move, scroll or start a drag. By default, where the pointer is.
        button:
          description: "For click and drag: left, which is the default, middle or right."
          type:
            - string
            - "null"
        clicks:
          description: "For click: 1, which is the default, 2 or 3."
          format: int64
          type:
            - integer
            - "null"
        dx:
          description: "For scroll: notches of the wheel to the right, or if negative to the left."
          format: int64
          type:
            - integer
            - "null"
        dy:
          description: "For scroll: notches down, or if negative up."
          format: int64
          type:
            - integer
            - "null"
        hold:
          description: "For click, drag and scroll: keys to hold down meanwhile, such as \"ctrl+shift\"."
          type:
            - string
            - "null"
        keys:
          description: "For key: presses with spaces between them, such as \"ctrl+a Delete\"."
          type:
            - string
            - "null"
        metadata:
          additionalProperties:
            type: string
          description: The commit carries it, and can be found by it.
          type:
            - object
            - "null"
        text:
          description: "For type: any Unicode. A line break presses Enter, and a tab Tab."
          type:
            - string
            - "null"
        to:
          anyOf:
            - $ref: "#/components/schemas/Point"
            - type: "null"
          description: Where a drag ends.
        wait_ms:
          description: How long after the action the screenshot is taken. By default, as soon as the screen is still.
          format: int64
          type:
            - integer
            - "null"
      required:
        - action
      type: object
    DesktopStep:
      properties:
        action:
          description: screenshot, click, move, drag, scroll, type or key.
          type: string
        at:
          $ref: "#/components/schemas/Point"
          description: Where to click, move, scroll or start a drag. By default, where the pointer is.
        button:
          description: "For click and drag: left, which is the default, middle or right."
          type: string
        clicks:
          description: "For click: 1, which is the default, 2 or 3."
          format: int64
          type: integer
        dx:
          description: "For scroll: notches of the wheel to the right, or if negative to the left."
          format: int64
          type: integer
        dy:
          description: "For scroll: notches down, or if negative up."
          format: int64
          type: integer
        height:
          format: int64
          type: integer
        hold:
          description: "For click, drag and scroll: keys to hold down meanwhile, such as \"ctrl+shift\"."
          type: string
        keys:
          description: "For key: presses with spaces between them, such as \"ctrl+a Delete\"."
          type: string
        text:
          description: "For type: any Unicode. A line break presses Enter, and a tab Tab."
          type: string
        to:
          $ref: "#/components/schemas/Point"
          description: Where a drag ends.
        width:
          description: Of the screenshot, in pixels.
          format: int64
          type: integer
      required:
        - width
        - height
        - action
      type: object
    Diff:
      properties:
        ended:
          items:
            $ref: "#/components/schemas/Process"
          type: array
        files:
          description: By path.
          items:
            $ref: "#/components/schemas/FileChange"
          type: array
        from:
          type: string
        started:
          items:
            $ref: "#/components/schemas/Process"
          type: array
        to:
          type: string
        truncated:
          description: More files differ than a reply holds. Ask for one folder at a time.
          type: boolean
        warnings:
          items:
            type: string
          type:
            - array
            - "null"
      required:
        - from
        - to
        - files
        - started
        - ended
      type: object
    DryRun:
      properties:
        commit:
          $ref: "#/components/schemas/Commit"
          description: With the command and its outcome. It is no part of the branch.
        diff:
          $ref: "#/components/schemas/Diff"
        stderr:
          type: string
        stdout:
          type: string
        truncated:
          description: Earlier output is left out.
          type: boolean
      required:
        - commit
        - diff
        - stdout
        - stderr
      type: object
    DryRunRequest:
      additionalProperties: false
      properties:
        allow_network:
          description: Give it the network that the branch has, so that what it sends is real. Otherwise it has none.
          type:
            - boolean
            - "null"
        argv:
          description: A program and its arguments.
          items:
            type: string
          type:
            - array
            - "null"
        command:
          description: A line for bash, or for sh where the image has no bash.
          type:
            - string
            - "null"
        cwd:
          description: Absolute, or relative to the image's working folder.
          type:
            - string
            - "null"
        env:
          additionalProperties:
            type: string
          type:
            - object
            - "null"
        metadata:
          additionalProperties:
            type: string
          description: The commit carries it, and can be found by it.
          type:
            - object
            - "null"
        rollback_on_failure:
          description: Unless it exits with 0, take the whole machine back to before it.
          type:
            - boolean
            - "null"
        shell:
          description: Run the shell itself, on standard input.
          type:
            - boolean
            - "null"
        stdin:
          description: Keep standard input open for writes. Otherwise it is empty.
          type:
            - boolean
            - "null"
        terminal:
          anyOf:
            - $ref: "#/components/schemas/TerminalSize"
            - type: "null"
          description: Run on a terminal of this size. All output is then stdout.
        timeout_ms:
          description: Counts only while the machine runs. Zero is no limit.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        trace:
          description: Record the programs that it runs, and their system calls.
          type:
            - boolean
            - "null"
        user:
          description: A name or a number, with an optional :group.
          type:
            - string
            - "null"
      type: object
    Egress:
      additionalProperties: false
      properties:
        allow:
          description: Each is a name, *.name, an address or a CIDR range, with an optional :port.
          items:
            type: string
          type:
            - array
            - "null"
        deny:
          description: As allow, over which they win.
          items:
            type: string
          type:
            - array
            - "null"
        mode:
          description: By default allowlist if there is an allow rule, and otherwise open.
          enum:
            - open
            - allowlist
            - none
            - null
          type:
            - string
            - "null"
      type: object
    Error:
      properties:
        code:
          description: Stable name of the kind of failure.
          type: string
        hint:
          description: The next step.
          type: string
        message:
          description: The cause.
          type: string
      required:
        - code
        - message
      type: object
    Event:
      properties:
        branch:
          type: string
        commit_id:
          description: The branch's head, from then on.
          type: string
        exec_id:
          type: string
        exit_code:
          format: int64
          type: integer
          x-absent-is-not-zero: true
        kind:
          description: Of a new commit, like the fields that follow.
          type: string
        name:
          description: The branch's.
          type: string
        org:
          type: string
        output_seq:
          format: int64
          minimum: 0
          type: integer
        previous:
          description: The state that a change left.
          enum:
            - running
            - suspended
            - hibernated
          type: string
        reason:
          description: Why the VM ended, if it was not asked to.
          type: string
        seq:
          description: Counts from 1 in each branch.
          format: int64
          minimum: 0
          type: integer
        state:
          description: The branch's, from then on.
          enum:
            - running
            - suspended
            - hibernated
            - released
          type: string
        time:
          format: date-time
          type: string
        type:
          description: branch.spawned, branch.forked, branch.restored, branch.state_changed or commit.created. More may be added.
          type: string
      required:
        - seq
        - type
        - time
        - org
        - branch
        - state
        - commit_id
      type: object
    EventPage:
      properties:
        head_seq:
          description: The newest event.
          format: int64
          minimum: 0
          type: integer
        items:
          items:
            $ref: "#/components/schemas/Event"
          type: array
        next_seq:
          description: The after_seq of the next page. It equals head_seq on the last one.
          format: int64
          minimum: 0
          type: integer
      required:
        - items
        - next_seq
        - head_seq
      type: object
    Exec:
      properties:
        argv:
          items:
            type: string
          type:
            - array
            - "null"
        branch:
          type: string
        command:
          description: The shell line, or argv quoted as one.
          type: string
        commit_id:
          description: The durable commit that the command's end made.
          type: string
        cwd:
          type: string
        duration_ms:
          description: Run time by the guest's clock.
          format: double
          type: number
        ended_at:
          description: When its process ended, by the daemon's clock. The commit comes after that.
          format: date-time
          type: string
        error:
          $ref: "#/components/schemas/Error"
          description: Why it was interrupted, failed, or could not be rolled back.
        exit_code:
          description: "As a shell reports it: 128+N after signal N, and 124 after a timeout. Null without an outcome."
          format: int64
          type:
            - integer
            - "null"
        id:
          type: string
        out_of_memory:
          description: The command failed after the guest killed one of its processes for lack of memory.
          type: boolean
        refused:
          description: What the egress rules kept the machine from while it ran.
          items:
            $ref: "#/components/schemas/Refusal"
          type:
            - array
            - "null"
        rolled_back:
          description: It failed, and was undone. Its commit is the parent of the one that undid it.
          type: boolean
        signal:
          description: The signal that ended the process, such as SIGKILL.
          type: string
        started_at:
          format: date-time
          type: string
        state:
          enum:
            - running
            - done
            - interrupted
            - failed
          type: string
        stdin:
          description: It was started with standard input open.
          type: boolean
        terminal:
          type: boolean
        timed_out:
          type: boolean
        user:
          type: string
      required:
        - id
        - branch
        - state
        - stdin
        - terminal
        - started_at
        - command
        - exit_code
        - timed_out
        - out_of_memory
        - duration_ms
      type: object
    ExecList:
      properties:
        items:
          items:
            $ref: "#/components/schemas/Exec"
          type: array
      required:
        - items
      type: object
    ExecRequest:
      additionalProperties: false
      properties:
        argv:
          description: A program and its arguments.
          items:
            type: string
          type:
            - array
            - "null"
        command:
          description: A line for bash, or for sh where the image has no bash.
          type:
            - string
            - "null"
        cwd:
          description: Absolute, or relative to the image's working folder.
          type:
            - string
            - "null"
        env:
          additionalProperties:
            type: string
          type:
            - object
            - "null"
        metadata:
          additionalProperties:
            type: string
          description: The commit carries it, and can be found by it.
          type:
            - object
            - "null"
        rollback_on_failure:
          description: Unless it exits with 0, take the whole machine back to before it.
          type:
            - boolean
            - "null"
        shell:
          description: Run the shell itself, on standard input.
          type:
            - boolean
            - "null"
        stdin:
          description: Keep standard input open for writes. Otherwise it is empty.
          type:
            - boolean
            - "null"
        terminal:
          anyOf:
            - $ref: "#/components/schemas/TerminalSize"
            - type: "null"
          description: Run on a terminal of this size. All output is then stdout.
        timeout_ms:
          description: Counts only while the machine runs. Zero is no limit.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        trace:
          description: Record the programs that it runs, and their system calls.
          type:
            - boolean
            - "null"
        user:
          description: A name or a number, with an optional :group.
          type:
            - string
            - "null"
      type: object
    File:
      properties:
        gid:
          format: int32
          minimum: 0
          type: integer
        mode:
          description: The twelve permission bits.
          format: int32
          minimum: 0
          type: integer
        modified_at:
          format: date-time
          type: string
        name:
          type: string
        name_bytes:
          contentEncoding: base64
          description: Set if the name is not UTF-8.
          type: string
        size:
          format: int64
          type: integer
        target:
          description: Of a symlink.
          type: string
        target_bytes:
          contentEncoding: base64
          description: Set if the target is not UTF-8.
          type: string
        type:
          enum:
            - file
            - folder
            - symlink
            - other
          type: string
        uid:
          format: int32
          minimum: 0
          type: integer
      required:
        - name
        - type
        - size
        - mode
        - uid
        - gid
        - modified_at
      type: object
    FileChange:
      properties:
        after:
          $ref: "#/components/schemas/File"
        before:
          $ref: "#/components/schemas/File"
        change:
          enum:
            - added
            - changed
            - removed
          type: string
        omitted:
          description: Why there is no patch.
          enum:
            - binary
            - large
          type: string
        patch:
          description: A unified diff of the text.
          type: string
        path:
          type: string
        path_bytes:
          contentEncoding: base64
          description: Set if the path is not UTF-8.
          type: string
      required:
        - path
        - change
      type: object
    FileList:
      properties:
        items:
          items:
            $ref: "#/components/schemas/File"
          type: array
      required:
        - items
      type: object
    Fingerprint:
      properties:
        accelerator:
          type: string
        cpu:
          type: string
        host_kernel:
          type: string
        layout:
          description: Version of the set of devices.
          format: int64
          type: integer
        machine:
          description: The VMM's machine type.
          type: string
        protocol:
          description: Version of the guest protocol.
          format: int64
          type: integer
        version:
          type: string
        vmm:
          type: string
      required:
        - vmm
        - version
        - accelerator
        - machine
        - layout
        - cpu
        - host_kernel
        - protocol
      type: object
    ForkRequest:
      additionalProperties: false
      properties:
        allow_data_loss:
          description: "With cold: if no copy can be woken, go on without the unsynced writes."
          type:
            - boolean
            - "null"
        cold:
          description: Boot from the commit's disk, once a copy of the machine has synced it. No program keeps running.
          type:
            - boolean
            - "null"
        count:
          description: How many forks to make, all or none. The default is 1.
          format: int64
          type:
            - integer
            - "null"
        env:
          additionalProperties:
            type: string
          type:
            - object
            - "null"
        expire_ms:
          description: Release this long from now. Zero is never. Never inherited.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        idle_ms:
          description: Hibernate after this long without use. Zero is never.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        keep_last:
          description: Keep the machines of this many last steps, and REF~K for each K below that. Sleeps and checkpoints do not count. With this and keep_ms zero, all are kept.
          format: int64
          maximum: 1000000000
          minimum: 0
          type:
            - integer
            - "null"
        keep_ms:
          description: Keep the machines of commits for this long, beside those of keep_last.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        labels:
          additionalProperties:
            type: string
          type:
            - object
            - "null"
        name:
          description: Works wherever the id does. Never inherited.
          type:
            - string
            - "null"
        network:
          anyOf:
            - $ref: "#/components/schemas/Egress"
            - type: "null"
        no_gpu:
          description: Boot without the GPU that the commit's shape has. It implies cold.
          type:
            - boolean
            - "null"
        ref:
          description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
          type: string
        region:
          description: Run only on hosts with this label. It is inherited, and a restore cannot change it.
          type:
            - string
            - "null"
        shape:
          anyOf:
            - $ref: "#/components/schemas/Shape"
            - type: "null"
          description: "With cold: what is to differ from the commit's shape. A disk cannot shrink."
      required:
        - ref
      type: object
    Frame:
      properties:
        data:
          contentEncoding: base64
          type: string
        exec_id:
          description: Absent for what a command's children print after it has ended.
          type: string
        seq:
          description: Counts from 1 along the branch's history.
          format: int64
          minimum: 0
          type: integer
        stream:
          enum:
            - stdout
            - stderr
          type: string
        time:
          format: date-time
          type: string
      required:
        - seq
        - stream
        - data
        - time
      type: object
    Graph:
      properties:
        branches:
          items:
            $ref: "#/components/schemas/Branch"
          type: array
        commits:
          description: Parents come before children.
          items:
            $ref: "#/components/schemas/Commit"
          type: array
      required:
        - commits
        - branches
      type: object
    Host:
      properties:
        address:
          description: Where the other hosts reach it.
          type: string
        draining:
          description: It takes no branch.
          type: boolean
        fingerprints:
          description: Those of its VMMs.
          items:
            $ref: "#/components/schemas/Fingerprint"
          type: array
        id:
          type: string
        joined_at:
          format: date-time
          type: string
        load:
          description: The memory of those, as a multiple of its own.
          format: double
          type: number
        machines:
          description: Its resident VMs, as of its last heartbeat.
          format: int64
          type: integer
        region:
          type: string
        version:
          type: string
      required:
        - id
        - address
        - version
        - draining
        - machines
        - load
        - fingerprints
        - joined_at
      type: object
    HostList:
      properties:
        items:
          items:
            $ref: "#/components/schemas/Host"
          type: array
      required:
        - items
      type: object
    HostSettings:
      additionalProperties: false
      properties:
        draining:
          description: True hibernates its branches, and leaves them to the other hosts.
          type: boolean
      required:
        - draining
      type: object
    Image:
      properties:
        bytes:
          description: The size of its layers' files.
          format: int64
          type: integer
        created_at:
          description: When it was stored.
          format: date-time
          type: string
        env:
          items:
            type: string
          type: array
        id:
          description: The digest of its OCI configuration.
          type: string
        name:
          type: string
        user:
          type: string
        work_dir:
          type: string
      required:
        - name
        - id
        - bytes
        - env
        - work_dir
        - user
        - created_at
      type: object
    ImageList:
      properties:
        items:
          items:
            $ref: "#/components/schemas/Image"
          type: array
      required:
        - items
      type: object
    Inspection:
      properties:
        commits:
          description: How many were checked.
          format: int64
          type: integer
        damage:
          description: Empty if all is whole.
          items:
            $ref: "#/components/schemas/Damage"
          type: array
        read_bytes:
          description: Of pages and output, if every byte was read.
          format: int64
          type: integer
      required:
        - commits
        - read_bytes
        - damage
      type: object
    Key:
      properties:
        access:
          enum:
            - full
            - read-only
            - metrics
          type: string
        created_at:
          format: date-time
          type: string
        id:
          type: string
        name:
          type: string
        org:
          type: string
        secret:
          description: Only in the reply that makes the key.
          type: string
      required:
        - id
        - org
        - name
        - access
        - created_at
      type: object
    KeyList:
      properties:
        items:
          items:
            $ref: "#/components/schemas/Key"
          type: array
      required:
        - items
      type: object
    KeyRequest:
      additionalProperties: false
      properties:
        access:
          description: The default is full.
          enum:
            - full
            - read-only
            - metrics
            - null
          type:
            - string
            - "null"
        name:
          description: A note on whose it is.
          maxLength: 128
          type:
            - string
            - "null"
      type: object
    Notice:
      properties:
        branch:
          description: The branch's id, once that is known.
          type: string
        end:
          description: "The subscription is over: the branch is released, or the client unsubscribed."
          type: boolean
        error:
          $ref: "#/components/schemas/Error"
          description: The subscription is over or, without one, the socket.
        event:
          $ref: "#/components/schemas/Event"
        frame:
          $ref: "#/components/schemas/Frame"
        subscription:
          description: Its id.
          type: string
      type: object
    Org:
      properties:
        created_at:
          format: date-time
          type: string
        id:
          type: string
        keep_ended_ms:
          description: An E2B sandbox that was killed or timed out is released after this long.
          format: int64
          type: integer
        quotas:
          $ref: "#/components/schemas/Quotas"
        reach:
          description: The closed addresses that the operator has opened to it.
          items:
            type: string
          type: array
        trusted:
          description: It may open the host's and private addresses with its own rules, and publish ports on any address.
          type: boolean
        used:
          $ref: "#/components/schemas/Resources"
      required:
        - id
        - quotas
        - used
        - trusted
        - reach
        - created_at
      type: object
    OrgList:
      properties:
        items:
          items:
            $ref: "#/components/schemas/Org"
          type: array
      required:
        - items
      type: object
    OrgRequest:
      additionalProperties: false
      properties:
        id:
          description: Up to 63 letters, digits and hyphens.
          type: string
        keep_ended_ms:
          description: Release an E2B sandbox this long after its kill or timeout. Zero is never.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        memory_bytes:
          format: int64
          maximum: 1125899906842624
          minimum: 0
          type:
            - integer
            - "null"
        reach:
          description: Each is written as an egress rule.
          items:
            type: string
          type:
            - array
            - "null"
        requests_per_second:
          format: int64
          maximum: 1000000
          minimum: 0
          type:
            - integer
            - "null"
        stored_bytes:
          format: int64
          maximum: 1125899906842624
          minimum: 0
          type:
            - integer
            - "null"
        trusted:
          type:
            - boolean
            - "null"
        vcpu:
          description: A quota, like the next three. Zero is no limit.
          format: int64
          maximum: 1000000
          minimum: 0
          type:
            - integer
            - "null"
      required:
        - id
      type: object
    OrgSettings:
      additionalProperties: false
      properties:
        keep_ended_ms:
          description: Release an E2B sandbox this long after its kill or timeout. Zero is never.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        memory_bytes:
          format: int64
          maximum: 1125899906842624
          minimum: 0
          type:
            - integer
            - "null"
        reach:
          description: Each is written as an egress rule.
          items:
            type: string
          type:
            - array
            - "null"
        requests_per_second:
          format: int64
          maximum: 1000000
          minimum: 0
          type:
            - integer
            - "null"
        stored_bytes:
          format: int64
          maximum: 1125899906842624
          minimum: 0
          type:
            - integer
            - "null"
        trusted:
          type:
            - boolean
            - "null"
        vcpu:
          description: A quota, like the next three. Zero is no limit.
          format: int64
          maximum: 1000000
          minimum: 0
          type:
            - integer
            - "null"
      type: object
    OutputPage:
      properties:
        head_seq:
          description: Where the output ends at present.
          format: int64
          minimum: 0
          type: integer
        items:
          items:
            $ref: "#/components/schemas/Frame"
          type: array
        next_seq:
          description: The after_seq of the next page. It equals head_seq on the last one.
          format: int64
          minimum: 0
          type: integer
      required:
        - items
        - next_seq
        - head_seq
      type: object
    Point:
      additionalProperties: false
      properties:
        x:
          format: int64
          type: integer
        "y":
          format: int64
          type: integer
      required:
        - x
        - "y"
      type: object
    Policies:
      additionalProperties: false
      properties:
        expire_ms:
          description: Release this long from now. Zero is never. Never inherited.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        idle_ms:
          description: Hibernate after this long without use. Zero is never.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        keep_last:
          description: Keep the machines of this many last steps, and REF~K for each K below that. Sleeps and checkpoints do not count. With this and keep_ms zero, all are kept.
          format: int64
          maximum: 1000000000
          minimum: 0
          type:
            - integer
            - "null"
        keep_ms:
          description: Keep the machines of commits for this long, beside those of keep_last.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        network:
          anyOf:
            - $ref: "#/components/schemas/Egress"
            - type: "null"
      type: object
    Port:
      properties:
        address:
          description: On the daemon's host.
          type: string
        port:
          format: int64
          type: integer
      required:
        - port
        - address
      type: object
    Probe:
      properties:
        commit:
          $ref: "#/components/schemas/Commit"
          description: The one that was checked.
        duration_ms:
          description: Run time by the guest's clock.
          format: double
          type: number
        exit_code:
          description: "As a shell reports it: 128+N after signal N, and 124 after a timeout. Null without an outcome."
          format: int64
          type:
            - integer
            - "null"
        out_of_memory:
          description: The command failed after the guest killed one of its processes for lack of memory.
          type: boolean
        score:
          description: The last line of stdout, if that is a number. Otherwise 1 for a pass, and 0.
          format: double
          type: number
        signal:
          description: The signal that ended the process, such as SIGKILL.
          type: string
        stderr:
          type: string
        stdout:
          type: string
        timed_out:
          type: boolean
        truncated:
          description: Earlier output is left out.
          type: boolean
      required:
        - commit
        - score
        - exit_code
        - timed_out
        - out_of_memory
        - duration_ms
        - stdout
        - stderr
      type: object
    Process:
      properties:
        command:
          description: Its arguments, with spaces between.
          type: string
        pid:
          format: int64
          type: integer
        uid:
          format: int32
          minimum: 0
          type: integer
      required:
        - pid
        - uid
        - command
      type: object
    Program:
      properties:
        argv:
          items:
            type: string
          type: array
        at_ms:
          description: Since the command started.
          format: double
          type: number
        path:
          type: string
        pid:
          format: int64
          type: integer
      required:
        - at_ms
        - pid
        - path
        - argv
      type: object
    PublishRequest:
      additionalProperties: false
      properties:
        address:
          description: IP:PORT on the daemon's host. The default is a free port on its loopback.
          type:
            - string
            - "null"
      type: object
    PullRequest:
      additionalProperties: false
      properties:
        reference:
          type: string
        registry_auth:
          anyOf:
            - $ref: "#/components/schemas/RegistryAuth"
            - type: "null"
      required:
        - reference
      type: object
    Quotas:
      properties:
        memory_bytes:
          description: Of resident machines.
          format: int64
          type: integer
        requests_per_second:
          description: For all of its keys together.
          format: int64
          type: integer
        stored_bytes:
          description: Pages, images and output.
          format: int64
          type: integer
        vcpu:
          description: Of resident machines.
          format: int64
          type: integer
      required:
        - requests_per_second
        - vcpu
        - memory_bytes
        - stored_bytes
      type: object
    Race:
      properties:
        trials:
          description: In the order of the commands.
          items:
            $ref: "#/components/schemas/Trial"
          type: array
        winner:
          description: The index of the first to exit with 0, whose commit is now the branch's head. Null if none did.
          format: int64
          type:
            - integer
            - "null"
      required:
        - winner
        - trials
      type: object
    RaceRequest:
      additionalProperties: false
      properties:
        commands:
          description: None has input or a terminal.
          items:
            $ref: "#/components/schemas/ExecRequest"
          maxItems: 64
          minItems: 1
          type: array
      required:
        - commands
      type: object
    Refusal:
      properties:
        reason:
          type: string
        target:
          type: string
        time:
          description: Of the last try.
          format: date-time
          type: string
      required:
        - target
        - reason
        - time
      type: object
    RefusalList:
      properties:
        items:
          items:
            $ref: "#/components/schemas/Refusal"
          type: array
      required:
        - items
      type: object
    RegistryAuth:
      additionalProperties: false
      properties:
        identity_token:
          type:
            - string
            - "null"
        password:
          type:
            - string
            - "null"
        registry_token:
          type:
            - string
            - "null"
        username:
          type:
            - string
            - "null"
      type: object
    ResizeRequest:
      additionalProperties: false
      properties:
        disk_bytes:
          format: int64
          type:
            - integer
            - "null"
        memory_bytes:
          description: What is added is rounded up to 128 MiB.
          format: int64
          type:
            - integer
            - "null"
        vcpu:
          format: int64
          type:
            - integer
            - "null"
      type: object
    Resolved:
      properties:
        branch:
          $ref: "#/components/schemas/Branch"
          description: Set when the ref is a branch, whose head is the commit.
        commit:
          $ref: "#/components/schemas/Commit"
      required:
        - commit
      type: object
    Resources:
      properties:
        memory_bytes:
          description: Of resident machines.
          format: int64
          type: integer
        stored_bytes:
          description: Pages, images and output.
          format: int64
          type: integer
        vcpu:
          description: Of resident machines.
          format: int64
          type: integer
      required:
        - vcpu
        - memory_bytes
        - stored_bytes
      type: object
    RestoreRequest:
      additionalProperties: false
      properties:
        env:
          additionalProperties:
            type: string
          type:
            - object
            - "null"
        expire_ms:
          description: Release this long from now. Zero is never. Never inherited.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        hibernate:
          description: A branch to hibernate once the new one runs.
          type:
            - string
            - "null"
        idle_ms:
          description: Hibernate after this long without use. Zero is never.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        keep_last:
          description: Keep the machines of this many last steps, and REF~K for each K below that. Sleeps and checkpoints do not count. With this and keep_ms zero, all are kept.
          format: int64
          maximum: 1000000000
          minimum: 0
          type:
            - integer
            - "null"
        keep_ms:
          description: Keep the machines of commits for this long, beside those of keep_last.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        labels:
          additionalProperties:
            type: string
          type:
            - object
            - "null"
        name:
          description: Works wherever the id does. Never inherited.
          type:
            - string
            - "null"
        network:
          anyOf:
            - $ref: "#/components/schemas/Egress"
            - type: "null"
        ref:
          description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
          type: string
        region:
          description: Run only on hosts with this label. It is inherited, and a restore cannot change it.
          type:
            - string
            - "null"
      required:
        - ref
      type: object
    Rotation:
      properties:
        key_file:
          type: string
        older_keys:
          description: How many follow it in that file, for earlier backups.
          format: int64
          type: integer
      required:
        - key_file
        - older_keys
      type: object
    SSHKey:
      properties:
        fingerprint:
          type: string
        key:
          description: As a line of authorized_keys.
          type: string
      required:
        - fingerprint
        - key
      type: object
    SSHKeyRequest:
      additionalProperties: false
      properties:
        key:
          description: The content of a .pub file.
          type: string
      required:
        - key
      type: object
    SSHKeys:
      properties:
        host_key:
          description: The server's own public key.
          type: string
        items:
          items:
            $ref: "#/components/schemas/SSHKey"
          type: array
      required:
        - host_key
        - items
      type: object
    Secret:
      properties:
        hosts:
          items:
            type: string
          type: array
        name:
          description: The variable that holds the placeholder, in every command.
          type: string
        placeholder:
          type: string
      required:
        - name
        - hosts
        - placeholder
      type: object
    SecretList:
      properties:
        items:
          items:
            $ref: "#/components/schemas/Secret"
          type: array
      required:
        - items
      type: object
    SecretRequest:
      additionalProperties: false
      properties:
        hosts:
          description: Each is a name or *.name.
          items:
            type: string
          type:
            - array
            - "null"
        value:
          type: string
      required:
        - value
        - hosts
      type: object
    Shape:
      additionalProperties: false
      properties:
        dedicated:
          description: Each vCPU has a host core that no other machine uses.
          type:
            - boolean
            - "null"
        disk_bytes:
          format: int64
          type:
            - integer
            - "null"
        gpu:
          description: Experimental. It has a PCI device from the host's pool, runs on QEMU, and commits its disk only.
          type:
            - boolean
            - "null"
        init:
          description: The image's /sbin/init, such as systemd, is process 1.
          type:
            - boolean
            - "null"
        max_memory_bytes:
          description: Ceiling on memory, fixed for all descendants.
          format: int64
          type:
            - integer
            - "null"
        max_vcpu:
          description: Ceiling on vCPUs, fixed for all descendants.
          format: int64
          type:
            - integer
            - "null"
        memory_bytes:
          format: int64
          type:
            - integer
            - "null"
        nested:
          description: The guest has /dev/kvm. It runs on QEMU.
          type:
            - boolean
            - "null"
        vcpu:
          description: vCPUs online.
          format: int64
          type:
            - integer
            - "null"
      type: object
    SignalRequest:
      additionalProperties: false
      properties:
        signal:
          description: "A name or number: TERM, SIGTERM, 15. KILL reaches every process that the command started; the others reach its process group."
          type: string
      required:
        - signal
      type: object
    SpawnRequest:
      additionalProperties: false
      properties:
        env:
          additionalProperties:
            type: string
          type:
            - object
            - "null"
        expire_ms:
          description: Release this long from now. Zero is never. Never inherited.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        idle_ms:
          description: Hibernate after this long without use. Zero is never.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        image:
          description: "\"default\", a tag, a stored image, or an OCI reference to pull."
          type:
            - string
            - "null"
        keep_last:
          description: Keep the machines of this many last steps, and REF~K for each K below that. Sleeps and checkpoints do not count. With this and keep_ms zero, all are kept.
          format: int64
          maximum: 1000000000
          minimum: 0
          type:
            - integer
            - "null"
        keep_ms:
          description: Keep the machines of commits for this long, beside those of keep_last.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        labels:
          additionalProperties:
            type: string
          type:
            - object
            - "null"
        name:
          description: Works wherever the id does. Never inherited.
          type:
            - string
            - "null"
        network:
          anyOf:
            - $ref: "#/components/schemas/Egress"
            - type: "null"
        region:
          description: Run only on hosts with this label. It is inherited, and a restore cannot change it.
          type:
            - string
            - "null"
        registry_auth:
          anyOf:
            - $ref: "#/components/schemas/RegistryAuth"
            - type: "null"
        shape:
          anyOf:
            - $ref: "#/components/schemas/Shape"
            - type: "null"
      type: object
    Status:
      properties:
        accelerator:
          description: kvm, or tcg for software emulation.
          type: string
        driver:
          type: string
        driver_reason:
          description: Why new machines run on that driver.
          type: string
        home:
          type: string
        host:
          description: Its id in a fleet.
          type: string
        machines:
          description: The org's VMs that are resident now.
          format: int64
          type: integer
        notices:
          description: What is slower or weaker on this host, and why.
          items:
            type: string
          type: array
        org:
          description: The caller's.
          type: string
        pid:
          description: Only for the operator, like home and the addresses.
          format: int64
          type: integer
        region:
          type: string
        ssh:
          description: Where it serves SSH.
          type: string
        started_at:
          format: date-time
          type: string
        store:
          $ref: "#/components/schemas/StoreTraffic"
          description: In a fleet, and only for the operator.
        task:
          $ref: "#/components/schemas/Task"
          description: Slow preparation that a spawn is waiting for.
        url:
          description: Where it listens for keys.
          type: string
        version:
          type: string
        vmm_version:
          type: string
      required:
        - version
        - org
        - driver
        - driver_reason
        - vmm_version
        - accelerator
        - notices
        - machines
        - started_at
      type: object
    Storage:
      properties:
        items:
          description: One for each living branch.
          items:
            $ref: "#/components/schemas/BranchStorage"
          type: array
        stored_bytes:
          format: int64
          type: integer
      required:
        - stored_bytes
        - items
      type: object
    StoreTraffic:
      properties:
        read_bytes:
          format: int64
          type: integer
        reads:
          format: int64
          type: integer
        writes:
          format: int64
          type: integer
        written_bytes:
          format: int64
          type: integer
      required:
        - reads
        - read_bytes
        - writes
        - written_bytes
      type: object
    StreamLine:
      properties:
        end:
          description: The stream is complete.
          type: boolean
        error:
          $ref: "#/components/schemas/Error"
          description: The stream cannot go on.
        exec:
          $ref: "#/components/schemas/Exec"
          description: The final state, at the end of an exec's stream.
        frame:
          $ref: "#/components/schemas/Frame"
        notice:
          description: "For a person: why the command stands still. The stream goes on."
          type: string
      type: object
    Subscription:
      properties:
        after_event:
          format: int64
          minimum: 0
          type: integer
        after_seq:
          format: int64
          minimum: 0
          type: integer
        branch:
          type: string
        events_only:
          type: boolean
        id:
          description: The client's name for the subscription. The default is branch.
          type: string
      required:
        - branch
      type: object
    SystemCall:
      properties:
        args:
          description: Paths are quoted, and addresses spelt out. The rest are numbers.
          items:
            type: string
          type: array
        at_ms:
          description: Since the command started.
          format: double
          type: number
        error:
          description: Such as ENOENT.
          type: string
        name:
          type: string
        pid:
          description: Of the thread.
          format: int64
          type: integer
        result:
          description: Null if it did not return, and -1 with an error.
          format: int64
          type:
            - integer
            - "null"
      required:
        - at_ms
        - pid
        - name
        - args
        - result
      type: object
    Tag:
      properties:
        commit:
          type: string
        created_at:
          format: date-time
          type: string
        name:
          type: string
      required:
        - name
        - commit
        - created_at
      type: object
    TagList:
      properties:
        items:
          items:
            $ref: "#/components/schemas/Tag"
          type: array
      required:
        - items
      type: object
    TagRequest:
      additionalProperties: false
      properties:
        force:
          description: Move the tag if it names another commit.
          type:
            - boolean
            - "null"
        name:
          type: string
        ref:
          type: string
      required:
        - name
        - ref
      type: object
    Task:
      properties:
        done:
          format: int64
          type: integer
        step:
          type: string
        total:
          format: int64
          type: integer
      required:
        - step
        - done
        - total
      type: object
    TerminalSize:
      additionalProperties: false
      properties:
        cols:
          format: int64
          maximum: 65535
          minimum: 1
          type: integer
        rows:
          format: int64
          maximum: 65535
          minimum: 1
          type: integer
      required:
        - rows
        - cols
      type: object
    Trace:
      properties:
        calls:
          description: In the order in which they returned.
          items:
            $ref: "#/components/schemas/SystemCall"
          type: array
        programs:
          items:
            $ref: "#/components/schemas/Program"
          type: array
        truncated:
          description: It reached its limit, and the rest was not recorded.
          type: boolean
      required:
        - programs
        - calls
      type: object
    Trial:
      properties:
        cancelled:
          description: It was killed, since another had won.
          type: boolean
        commit:
          $ref: "#/components/schemas/Commit"
          description: With the command and its outcome. Absent with an error.
        error:
          $ref: "#/components/schemas/Error"
          description: Why it has no commit.
        stderr:
          type: string
        stdout:
          type: string
        truncated:
          description: Earlier output is left out.
          type: boolean
      required:
        - stdout
        - stderr
      type: object
    Usage:
      properties:
        active_seconds:
          format: double
          type: number
        gib_hours:
          description: Of memory.
          format: double
          type: number
        vcpu_hours:
          format: double
          type: number
      required:
        - active_seconds
        - vcpu_hours
        - gib_hours
      type: object
    UsageLine:
      properties:
        active_seconds:
          format: double
          type: number
        gib_hours:
          description: Of memory.
          format: double
          type: number
        key:
          description: The branch's id, or the label's value.
          type: string
        name:
          description: The branch's.
          type: string
        vcpu_hours:
          format: double
          type: number
      required:
        - key
        - active_seconds
        - vcpu_hours
        - gib_hours
      type: object
    UsageReport:
      properties:
        items:
          items:
            $ref: "#/components/schemas/UsageLine"
          type: array
        org:
          type: string
        total:
          $ref: "#/components/schemas/Usage"
      required:
        - org
        - total
        - items
      type: object
    WatchRequest:
      properties:
        subscribe:
          $ref: "#/components/schemas/Subscription"
          description: Replaces any that has its id.
        unsubscribe:
          description: A subscription's id.
          type: string
      type: object
    Webhook:
      properties:
        created_at:
          format: date-time
          type: string
        events:
          description: If it is empty, all.
          items:
            type: string
          type: array
        id:
          type: string
        secret:
          description: Signs its deliveries. Only in the reply that makes the webhook.
          type: string
        url:
          type: string
      required:
        - id
        - url
        - events
        - created_at
      type: object
    WebhookList:
      properties:
        items:
          items:
            $ref: "#/components/schemas/Webhook"
          type: array
      required:
        - items
      type: object
    WebhookPayload:
      properties:
        data:
          $ref: "#/components/schemas/Event"
        timestamp:
          format: date-time
          type: string
        type:
          type: string
      required:
        - type
        - timestamp
        - data
      type: object
    WebhookRequest:
      additionalProperties: false
      properties:
        events:
          description: The types to send. The default is all.
          items:
            type: string
          type:
            - array
            - "null"
        url:
          maxLength: 2048
          type: string
      required:
        - url
      type: object
  securitySchemes:
    key:
      description: An API key. The Unix socket needs none.
      scheme: bearer
      type: http
info:
  description: Runs commands in microVMs, and commits the whole machine after each one. Replies may gain fields, and errors new codes. docs/api.md is the manual.
  title: Ramet
  version: "1"
openapi: 3.1.0
paths:
  /v1/backup:
    get:
      description: "Only for the operator: on the Unix socket, and without a key."
      operationId: backup
      responses:
        "200":
          content:
            application/x-tar:
              schema:
                contentMediaType: application/octet-stream
                format: binary
                type: string
          description: A failure after the first byte cuts the connection.
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      security: []
      summary: Read a copy of the home, as a tar file
  /v1/branches:
    get:
      operationId: listBranches
      parameters:
        - allowEmptyValue: true
          description: Without one, all but the released.
          explode: false
          in: query
          name: state
          schema:
            description: Without one, all but the released.
            enum:
              - creating
              - running
              - suspended
              - hibernated
              - resuming
              - released
            type: string
        - description: key=value. A branch must have all of these.
          explode: true
          in: query
          name: label
          schema:
            description: key=value. A branch must have all of these.
            items:
              type: string
            type:
              - array
              - "null"
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/BranchList"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: List branches
    post:
      operationId: spawn
      parameters:
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/SpawnRequest"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Branch"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Start a branch in a new sandbox
  /v1/branches/{branch}:
    delete:
      operationId: release
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Branch"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Destroy a branch
    get:
      operationId: getBranch
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Branch"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Describe a branch
    patch:
      operationId: updateBranch
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Policies"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Branch"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Change a branch's policies, without waking it
  /v1/branches/{branch}/commits:
    post:
      operationId: commit
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/CommitRequest"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Commit"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Commit a branch as it is now
  /v1/branches/{branch}/desktop/actions:
    post:
      operationId: actOnDesktop
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/DesktopRequest"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Commit"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Use the pointer or the keyboard, take a screenshot, and commit
  /v1/branches/{branch}/desktop/screen:
    get:
      operationId: getScreen
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
      responses:
        "200":
          content:
            image/png:
              schema:
                contentMediaType: application/octet-stream
                format: binary
                type: string
          description: A failure after the first byte cuts the connection.
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Look at a running branch's screen, without a commit and without keeping it awake
  /v1/branches/{branch}/dry-runs:
    post:
      operationId: dryRun
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/DryRunRequest"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/DryRun"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Run a command on a throwaway fork, and say what it changed
  /v1/branches/{branch}/events:
    get:
      operationId: getEvents
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - allowEmptyValue: true
          description: Leave out all up to and including this one.
          explode: false
          in: query
          name: after_seq
          schema:
            description: Leave out all up to and including this one.
            format: uint64
            minimum: 0
            type: integer
        - allowEmptyValue: true
          description: The most items that the page holds.
          explode: false
          in: query
          name: limit
          schema:
            default: 1000
            description: The most items that the page holds.
            format: int64
            maximum: 1000
            minimum: 1
            type: integer
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/EventPage"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Read a page of a branch's events
  /v1/branches/{branch}/execs:
    get:
      operationId: listExecs
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - allowEmptyValue: true
          description: Without one, all.
          explode: false
          in: query
          name: state
          schema:
            description: Without one, all.
            enum:
              - running
              - done
              - interrupted
              - failed
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ExecList"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: List a branch's execs
    post:
      operationId: startExec
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: A key that was used on this branch before returns that exec, and runs nothing.
          in: header
          name: Idempotency-Key
          schema:
            description: A key that was used on this branch before returns that exec, and runs nothing.
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/ExecRequest"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Exec"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Start a command, and return without waiting for its end
  /v1/branches/{branch}/execs/{exec}:
    get:
      operationId: getExec
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: An exec's id, or a unique prefix.
          in: path
          name: exec
          required: true
          schema:
            description: An exec's id, or a unique prefix.
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Exec"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Describe an exec
  /v1/branches/{branch}/execs/{exec}/signal:
    post:
      operationId: signalExec
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: An exec's id, or a unique prefix.
          in: path
          name: exec
          required: true
          schema:
            description: An exec's id, or a unique prefix.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/SignalRequest"
        required: true
      responses:
        "204":
          description: No Content
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Signal a running command
  /v1/branches/{branch}/execs/{exec}/stdin:
    delete:
      operationId: closeStdin
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: An exec's id, or a unique prefix.
          in: path
          name: exec
          required: true
          schema:
            description: An exec's id, or a unique prefix.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "204":
          description: No Content
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: End a running command's input
    post:
      operationId: writeStdin
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: An exec's id, or a unique prefix.
          in: path
          name: exec
          required: true
          schema:
            description: An exec's id, or a unique prefix.
            type: string
        - allowEmptyValue: true
          description: Where the bytes start in the whole input; those that the command already got are skipped. With -1 they follow whatever came before.
          explode: false
          in: query
          name: offset
          schema:
            default: -1
            description: Where the bytes start in the whole input; those that the command already got are skipped. With -1 they follow whatever came before.
            format: int64
            minimum: -1
            type: integer
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/octet-stream:
            schema:
              contentMediaType: application/octet-stream
              format: binary
              type: string
        required: true
      responses:
        "204":
          description: No Content
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Write up to 1 MiB to a running command
  /v1/branches/{branch}/execs/{exec}/stream:
    get:
      description: "The last line has end or error. A stream that stops before it was cut: open it again with after_seq at the last frame that it gave. An empty line is a heartbeat, sent every 5s."
      operationId: streamExec
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: An exec's id, or a unique prefix.
          in: path
          name: exec
          required: true
          schema:
            description: An exec's id, or a unique prefix.
            type: string
        - allowEmptyValue: true
          description: Leave out all up to and including this one.
          explode: false
          in: query
          name: after_seq
          schema:
            description: Leave out all up to and including this one.
            format: uint64
            minimum: 0
            type: integer
      responses:
        "200":
          content:
            application/x-ndjson:
              schema:
                $ref: "#/components/schemas/StreamLine"
          description: One JSON object on each line.
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Stream a command's output, and then its result
  /v1/branches/{branch}/execs/{exec}/terminal:
    put:
      operationId: resizeTerminal
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: An exec's id, or a unique prefix.
          in: path
          name: exec
          required: true
          schema:
            description: An exec's id, or a unique prefix.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/TerminalSize"
        required: true
      responses:
        "204":
          description: No Content
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Resize a running command's terminal
  /v1/branches/{branch}/files:
    delete:
      operationId: removeFile
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: Any bytes but NUL. A relative path starts where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: Any bytes but NUL. A relative path starts where commands do.
            type: string
        - description: key=value, for the commit.
          explode: true
          in: query
          name: metadata
          schema:
            description: key=value, for the commit.
            items:
              type: string
            type:
              - array
              - "null"
        - allowEmptyValue: true
          description: Remove a folder with all in it.
          explode: false
          in: query
          name: recursive
          schema:
            description: Remove a folder with all in it.
            type: boolean
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Commit"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Remove a file or a folder, and commit
    get:
      operationId: listFiles
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: Any bytes but NUL. A relative path starts where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: Any bytes but NUL. A relative path starts where commands do.
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/FileList"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: List a folder
  /v1/branches/{branch}/files/content:
    get:
      operationId: readFile
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: Any bytes but NUL. A relative path starts where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: Any bytes but NUL. A relative path starts where commands do.
            type: string
      responses:
        "200":
          content:
            application/octet-stream:
              schema:
                contentMediaType: application/octet-stream
                format: binary
                type: string
          description: A failure after the first byte cuts the connection.
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Read a file
    put:
      operationId: writeFile
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: Any bytes but NUL. A relative path starts where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: Any bytes but NUL. A relative path starts where commands do.
            type: string
        - description: key=value, for the commit.
          explode: true
          in: query
          name: metadata
          schema:
            description: key=value, for the commit.
            items:
              type: string
            type:
              - array
              - "null"
        - allowEmptyValue: true
          description: In octal. By default the file's own, or 644.
          explode: false
          in: query
          name: mode
          schema:
            description: In octal. By default the file's own, or 644.
            pattern: ^[0-7]{3,4}$
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/octet-stream:
            schema:
              contentMediaType: application/octet-stream
              format: binary
              type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Commit"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Replace a file, whole or not at all, and commit
  /v1/branches/{branch}/files/mkdir:
    post:
      operationId: makeFolder
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: Any bytes but NUL. A relative path starts where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: Any bytes but NUL. A relative path starts where commands do.
            type: string
        - description: key=value, for the commit.
          explode: true
          in: query
          name: metadata
          schema:
            description: key=value, for the commit.
            items:
              type: string
            type:
              - array
              - "null"
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Commit"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Make a folder and those above it, and commit
  /v1/branches/{branch}/files/move:
    post:
      operationId: moveFile
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: Any bytes but NUL. A relative path starts where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: Any bytes but NUL. A relative path starts where commands do.
            type: string
        - description: key=value, for the commit.
          explode: true
          in: query
          name: metadata
          schema:
            description: key=value, for the commit.
            items:
              type: string
            type:
              - array
              - "null"
        - description: The new path.
          explode: false
          in: query
          name: to
          required: true
          schema:
            description: The new path.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Commit"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Move a file or a folder, and commit
  /v1/branches/{branch}/files/stat:
    get:
      operationId: statFile
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: Any bytes but NUL. A relative path starts where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: Any bytes but NUL. A relative path starts where commands do.
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/File"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Describe a name, without following a symlink
  /v1/branches/{branch}/files/tree:
    get:
      operationId: readTree
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: Any bytes but NUL. A relative path starts where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: Any bytes but NUL. A relative path starts where commands do.
            type: string
      responses:
        "200":
          content:
            application/x-tar:
              schema:
                contentMediaType: application/octet-stream
                format: binary
                type: string
          description: A failure after the first byte cuts the connection.
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Read all at a path, as a tar file
    put:
      operationId: writeTree
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: Any bytes but NUL. A relative path starts where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: Any bytes but NUL. A relative path starts where commands do.
            type: string
        - description: key=value, for the commit.
          explode: true
          in: query
          name: metadata
          schema:
            description: key=value, for the commit.
            items:
              type: string
            type:
              - array
              - "null"
        - allowEmptyValue: true
          description: Otherwise all belongs to the image's user.
          explode: false
          in: query
          name: keep_owners
          schema:
            description: Otherwise all belongs to the image's user.
            type: boolean
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/octet-stream:
            schema:
              contentMediaType: application/octet-stream
              format: binary
              type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Commit"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Unpack a tar file in a folder, and commit
  /v1/branches/{branch}/hibernate:
    post:
      operationId: hibernate
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Branch"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Commit a branch, and free its VM
  /v1/branches/{branch}/ports/{port}:
    delete:
      operationId: unpublishPort
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: A TCP port in the guest.
          in: path
          name: port
          required: true
          schema:
            description: A TCP port in the guest.
            format: int64
            maximum: 65535
            minimum: 1
            type: integer
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "204":
          description: No Content
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Close a published port
    put:
      operationId: publishPort
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: A TCP port in the guest.
          in: path
          name: port
          required: true
          schema:
            description: A TCP port in the guest.
            format: int64
            maximum: 65535
            minimum: 1
            type: integer
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/PublishRequest"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Port"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Have the host listen for a guest's port
  /v1/branches/{branch}/ports/{port}/connect:
    post:
      description: "Needs the headers `Connection: Upgrade` and `Upgrade: ramet-stream`. Send nothing before the reply."
      operationId: connectPort
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: A TCP port in the guest.
          in: path
          name: port
          required: true
          schema:
            description: A TCP port in the guest.
            format: int64
            maximum: 65535
            minimum: 1
            type: integer
      responses:
        "101":
          description: The connection now carries the bytes.
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Connect to a guest's port
  /v1/branches/{branch}/races:
    post:
      operationId: race
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/RaceRequest"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Race"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Run commands on forks, and keep the first that succeeds
  /v1/branches/{branch}/refusals:
    get:
      operationId: listRefusals
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/RefusalList"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: List what the egress rules lately refused a machine
  /v1/branches/{branch}/resize:
    post:
      operationId: resize
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/ResizeRequest"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Branch"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Grow a running machine, and commit it
  /v1/branches/{branch}/resume:
    post:
      operationId: resume
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Branch"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Wake a suspended or hibernated branch
  /v1/branches/{branch}/ssh:
    post:
      description: "Needs the headers `Connection: Upgrade` and `Upgrade: ramet-stream`. Send nothing before the reply."
      operationId: connectSSH
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
      responses:
        "101":
          description: The connection now carries the bytes.
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Connect to a branch's SSH server
  /v1/branches/{branch}/suspend:
    post:
      operationId: suspend
      parameters:
        - description: A branch's id, a unique prefix of that, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: A branch's id, a unique prefix of that, or its name.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Branch"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Pause a branch, and keep its VM resident
  /v1/check:
    post:
      operationId: check
      parameters:
        - allowEmptyValue: true
          description: Read every byte, and not only the structure.
          explode: false
          in: query
          name: read_data
          schema:
            description: Read every byte, and not only the structure.
            type: boolean
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Inspection"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Look for damage in what the org stores
  /v1/commits:
    get:
      operationId: findCommits
      parameters:
        - description: key=value. A commit must have all of these.
          explode: true
          in: query
          name: metadata
          required: true
          schema:
            description: key=value. A commit must have all of these.
            items:
              type: string
            type:
              - array
              - "null"
        - description: Look only from the root to this.
          explode: false
          in: query
          name: ref
          schema:
            description: Look only from the root to this.
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/CommitList"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: List the commits that have some metadata
  /v1/egress:
    get:
      operationId: getEgress
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Egress"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Describe the org's egress rules
    put:
      operationId: setEgress
      parameters:
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Egress"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Egress"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Replace the org's egress rules
  /v1/forks:
    post:
      operationId: fork
      parameters:
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/ForkRequest"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/BranchList"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Start new sandboxes at a commit's state
  /v1/gc:
    post:
      operationId: collect
      parameters:
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Collected"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Free what no living branch or tag keeps
  /v1/hosts:
    get:
      description: "Only for the operator: on the Unix socket, and without a key."
      operationId: listHosts
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/HostList"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      security: []
      summary: List the hosts of the fleet, of which a daemon by itself has none
  /v1/hosts/{host}:
    patch:
      description: "Only for the operator: on the Unix socket, and without a key."
      operationId: updateHost
      parameters:
        - description: A host's id.
          in: path
          name: host
          required: true
          schema:
            description: A host's id.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/HostSettings"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Host"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      security: []
      summary: Drain a host, or let it take branches again
  /v1/images:
    get:
      operationId: listImages
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/ImageList"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: List the stored images
  /v1/images/load:
    post:
      operationId: loadImage
      parameters:
        - description: By default its own tag, or else its id.
          explode: false
          in: query
          name: name
          schema:
            description: By default its own tag, or else its id.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/octet-stream:
            schema:
              contentMediaType: application/octet-stream
              format: binary
              type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Image"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Store a file from docker save
  /v1/images/pull:
    post:
      operationId: pullImage
      parameters:
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/PullRequest"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Image"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Store what a reference names now
  /v1/images/{name}:
    delete:
      operationId: removeImage
      parameters:
        - description: As the list gives it.
          in: path
          name: name
          required: true
          schema:
            description: As the list gives it.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "204":
          description: No Content
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Remove a stored image
  /v1/import:
    post:
      operationId: importHistory
      parameters:
        - description: By default the one that it had, if that is free.
          explode: false
          in: query
          name: name
          schema:
            description: By default the one that it had, if that is free.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/octet-stream:
            schema:
              contentMediaType: application/octet-stream
              format: binary
              type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Branch"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Make a hibernated branch from an exported file
  /v1/org:
    get:
      operationId: getOwnOrg
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Org"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Describe the caller's org, with its quotas
  /v1/orgs:
    get:
      description: "Only for the operator: on the Unix socket, and without a key."
      operationId: listOrgs
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/OrgList"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      security: []
      summary: List the orgs
    post:
      description: "Only for the operator: on the Unix socket, and without a key."
      operationId: createOrg
      parameters:
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/OrgRequest"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Org"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      security: []
      summary: Make an org
  /v1/orgs/{org}:
    delete:
      description: "Only for the operator: on the Unix socket, and without a key."
      operationId: removeOrg
      parameters:
        - description: An org's id.
          in: path
          name: org
          required: true
          schema:
            description: An org's id.
            type: string
        - allowEmptyValue: true
          description: Destroy its living branches and tags too.
          explode: false
          in: query
          name: force
          schema:
            description: Destroy its living branches and tags too.
            type: boolean
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "204":
          description: No Content
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      security: []
      summary: Destroy an org, with all that it stores
    get:
      description: "Only for the operator: on the Unix socket, and without a key."
      operationId: getOrg
      parameters:
        - description: An org's id.
          in: path
          name: org
          required: true
          schema:
            description: An org's id.
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Org"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      security: []
      summary: Describe an org
    patch:
      description: "Only for the operator: on the Unix socket, and without a key."
      operationId: updateOrg
      parameters:
        - description: An org's id.
          in: path
          name: org
          required: true
          schema:
            description: An org's id.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/OrgSettings"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Org"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      security: []
      summary: Change an org's quotas and trust
  /v1/orgs/{org}/keys:
    get:
      description: "Only for the operator: on the Unix socket, and without a key."
      operationId: listKeys
      parameters:
        - description: An org's id.
          in: path
          name: org
          required: true
          schema:
            description: An org's id.
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/KeyList"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      security: []
      summary: List an org's API keys
    post:
      description: "Only for the operator: on the Unix socket, and without a key."
      operationId: createKey
      parameters:
        - description: An org's id.
          in: path
          name: org
          required: true
          schema:
            description: An org's id.
            type: string
        - description: A repeat gives the same key a new secret.
          in: header
          name: Idempotency-Key
          schema:
            description: A repeat gives the same key a new secret.
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/KeyRequest"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Key"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      security: []
      summary: Make an API key, and show its secret once
  /v1/orgs/{org}/keys/{key}:
    delete:
      description: "Only for the operator: on the Unix socket, and without a key."
      operationId: revokeKey
      parameters:
        - description: An org's id.
          in: path
          name: org
          required: true
          schema:
            description: An org's id.
            type: string
        - description: A key's id.
          in: path
          name: key
          required: true
          schema:
            description: A key's id.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "204":
          description: No Content
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      security: []
      summary: Revoke an API key, and end its streams
  /v1/refs/{ref}:
    get:
      operationId: resolve
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Resolved"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Say what a ref names
  /v1/refs/{ref}/bisect:
    post:
      operationId: bisect
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/BisectRequest"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Bisection"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Find the first commit at which a check fails
  /v1/refs/{ref}/blame:
    get:
      operationId: blame
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - description: Any bytes but NUL. A relative path starts where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: Any bytes but NUL. A relative path starts where commands do.
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Blame"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: List the commits that changed a file
  /v1/refs/{ref}/commits:
    get:
      operationId: listCommits
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - allowEmptyValue: true
          description: Without one, all.
          explode: false
          in: query
          name: kind
          schema:
            description: Without one, all.
            enum:
              - spawn
              - exec
              - hibernate
              - manual
              - boot
              - files
              - desktop
              - resize
              - checkpoint
              - rollback
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/CommitList"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: List the commits from the root to a ref
  /v1/refs/{ref}/diff:
    get:
      operationId: diff
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - description: A ref, of any branch. By default the machine before the last step.
          explode: false
          in: query
          name: from
          schema:
            description: A ref, of any branch. By default the machine before the last step.
            type: string
        - description: Only this file or folder.
          explode: false
          in: query
          name: path
          schema:
            description: Only this file or folder.
            type: string
        - allowEmptyValue: true
          description: Leave the patches out.
          explode: false
          in: query
          name: stat
          schema:
            description: Leave the patches out.
            type: boolean
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Diff"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Say which files and processes differ from another commit's
  /v1/refs/{ref}/export:
    get:
      operationId: exportHistory
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
      responses:
        "200":
          content:
            application/octet-stream:
              schema:
                contentMediaType: application/octet-stream
                format: binary
                type: string
          description: A failure after the first byte cuts the connection.
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Read a ref and its history as one file
  /v1/refs/{ref}/files:
    get:
      operationId: listFilesAt
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - description: Any bytes but NUL. A relative path starts where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: Any bytes but NUL. A relative path starts where commands do.
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/FileList"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: List a folder of a commit
  /v1/refs/{ref}/files/content:
    get:
      operationId: readFileAt
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - description: Any bytes but NUL. A relative path starts where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: Any bytes but NUL. A relative path starts where commands do.
            type: string
      responses:
        "200":
          content:
            application/octet-stream:
              schema:
                contentMediaType: application/octet-stream
                format: binary
                type: string
          description: A failure after the first byte cuts the connection.
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Read a file of a commit
  /v1/refs/{ref}/files/stat:
    get:
      operationId: statFileAt
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - description: Any bytes but NUL. A relative path starts where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: Any bytes but NUL. A relative path starts where commands do.
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/File"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Describe a name of a commit, without following a symlink
  /v1/refs/{ref}/files/tree:
    get:
      operationId: readTreeAt
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - description: Any bytes but NUL. A relative path starts where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: Any bytes but NUL. A relative path starts where commands do.
            type: string
      responses:
        "200":
          content:
            application/x-tar:
              schema:
                contentMediaType: application/octet-stream
                format: binary
                type: string
          description: A failure after the first byte cuts the connection.
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Read all at a path of a commit, as a tar file
  /v1/refs/{ref}/graph:
    get:
      operationId: getGraph
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - allowEmptyValue: true
          description: Leave out the commits that were made before this time.
          explode: false
          in: query
          name: since
          schema:
            description: Leave out the commits that were made before this time.
            format: date-time
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Graph"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: List all that shares a root with a ref
  /v1/refs/{ref}/output:
    get:
      operationId: getOutput
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - allowEmptyValue: true
          description: Leave out all up to and including this one.
          explode: false
          in: query
          name: after_seq
          schema:
            description: Leave out all up to and including this one.
            format: uint64
            minimum: 0
            type: integer
        - allowEmptyValue: true
          description: The most items that the page holds.
          explode: false
          in: query
          name: limit
          schema:
            default: 1000
            description: The most items that the page holds.
            format: int64
            maximum: 1000
            minimum: 1
            type: integer
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/OutputPage"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Read a page of what a branch, or one commit's command, printed
  /v1/refs/{ref}/output/stream:
    get:
      description: "The last line has end or error. A stream that stops before it was cut: open it again with after_seq at the last frame that it gave. An empty line is a heartbeat, sent every 5s."
      operationId: streamOutput
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - allowEmptyValue: true
          description: Leave out all up to and including this one.
          explode: false
          in: query
          name: after_seq
          schema:
            description: Leave out all up to and including this one.
            format: uint64
            minimum: 0
            type: integer
        - allowEmptyValue: true
          description: If the ref is a branch, wait for more until it is released.
          explode: false
          in: query
          name: follow
          schema:
            description: If the ref is a branch, wait for more until it is released.
            type: boolean
      responses:
        "200":
          content:
            application/x-ndjson:
              schema:
                $ref: "#/components/schemas/StreamLine"
          description: One JSON object on each line.
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Stream what a branch, or one commit's command, printed
  /v1/refs/{ref}/screenshot:
    get:
      operationId: getScreenshot
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
      responses:
        "200":
          content:
            image/png:
              schema:
                contentMediaType: application/octet-stream
                format: binary
                type: string
          description: A failure after the first byte cuts the connection.
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Read the screenshot of a commit of kind desktop
  /v1/refs/{ref}/trace:
    get:
      operationId: getTrace
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Trace"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: List the programs and system calls of a traced command
  /v1/restores:
    post:
      operationId: restore
      parameters:
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/RestoreRequest"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Branch"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Start a branch at a commit's state, in the same sandbox
  /v1/rotate-key:
    post:
      description: "Only for the operator: on the Unix socket, and without a key."
      operationId: rotateKey
      parameters:
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Rotation"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      security: []
      summary: Seal the data keys with a new master key
  /v1/secrets:
    get:
      operationId: listSecrets
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/SecretList"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: List the secrets, without their values
  /v1/secrets/{name}:
    delete:
      operationId: removeSecret
      parameters:
        - description: As the list gives it.
          in: path
          name: name
          required: true
          schema:
            description: As the list gives it.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "204":
          description: No Content
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Remove a secret
    put:
      operationId: setSecret
      parameters:
        - description: As the list gives it.
          in: path
          name: name
          required: true
          schema:
            description: As the list gives it.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/SecretRequest"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Secret"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Add or change a secret
  /v1/ssh-keys:
    get:
      operationId: listSSHKeys
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/SSHKeys"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: List the org's SSH keys
    post:
      operationId: addSSHKey
      parameters:
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/SSHKeyRequest"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/SSHKey"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Let a public key open the org's branches
  /v1/ssh-keys/{fingerprint}:
    delete:
      operationId: removeSSHKey
      parameters:
        - description: As the list gives it.
          in: path
          name: fingerprint
          required: true
          schema:
            description: As the list gives it.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "204":
          description: No Content
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Remove an SSH key
  /v1/status:
    get:
      operationId: getStatus
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Status"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Describe the daemon
  /v1/stop:
    post:
      description: "Only for the operator: on the Unix socket, and without a key."
      operationId: stop
      responses:
        "204":
          description: No Content
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      security: []
      summary: Hibernate every branch and end the daemon
  /v1/storage:
    get:
      operationId: getStorage
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Storage"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Report what releasing each branch would free
  /v1/tags:
    get:
      operationId: listTags
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/TagList"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: List tags
    post:
      operationId: tag
      parameters:
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/TagRequest"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Tag"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Name a commit, and keep it
  /v1/tags/{name}:
    delete:
      operationId: untag
      parameters:
        - description: A tag's name.
          in: path
          name: name
          required: true
          schema:
            description: A tag's name.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "204":
          description: No Content
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Remove a tag
  /v1/usage:
    get:
      operationId: getUsage
      parameters:
        - description: key=value. A branch must have all of these.
          explode: true
          in: query
          name: label
          schema:
            description: key=value. A branch must have all of these.
            items:
              type: string
            type:
              - array
              - "null"
        - description: A label, for each of whose values there is a line. Otherwise each branch has one.
          explode: false
          in: query
          name: by
          schema:
            description: A label, for each of whose values there is a line. Otherwise each branch has one.
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/UsageReport"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Report what machines have used
  /v1/watch:
    get:
      description: "Each text message is one JSON object: a WatchRequest from the client, and a Notice from the daemon."
      operationId: watch
      responses:
        "101":
          content:
            application/json:
              schema:
                anyOf:
                  - $ref: "#/components/schemas/WatchRequest"
                  - $ref: "#/components/schemas/Notice"
          description: The connection is now a WebSocket, with these messages.
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Follow the output and events of many branches, on a WebSocket
  /v1/webhooks:
    get:
      operationId: listWebhooks
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/WebhookList"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: List the webhooks
    post:
      operationId: createWebhook
      parameters:
        - description: A repeat returns the same webhook.
          in: header
          name: Idempotency-Key
          schema:
            description: A repeat returns the same webhook.
            maxLength: 256
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/WebhookRequest"
        required: true
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Webhook"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Have each event posted to a URL
  /v1/webhooks/{webhook}:
    delete:
      operationId: removeWebhook
      parameters:
        - description: A webhook's id.
          in: path
          name: webhook
          required: true
          schema:
            description: A webhook's id.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "204":
          description: No Content
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Remove a webhook, with its log
  /v1/webhooks/{webhook}/deliveries:
    get:
      operationId: getDeliveries
      parameters:
        - description: A webhook's id.
          in: path
          name: webhook
          required: true
          schema:
            description: A webhook's id.
            type: string
        - allowEmptyValue: true
          description: Without one, all.
          explode: false
          in: query
          name: state
          schema:
            description: Without one, all.
            enum:
              - pending
              - delivered
              - failed
            type: string
        - description: The next of the page before.
          explode: false
          in: query
          name: before
          schema:
            description: The next of the page before.
            type: string
        - allowEmptyValue: true
          description: The most items that the page holds.
          explode: false
          in: query
          name: limit
          schema:
            default: 1000
            description: The most items that the page holds.
            format: int64
            maximum: 1000
            minimum: 1
            type: integer
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/DeliveryPage"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Read a page of a webhook's log, newest first
  /v1/webhooks/{webhook}/deliveries/{delivery}/retry:
    post:
      operationId: retryDelivery
      parameters:
        - description: A webhook's id.
          in: path
          name: webhook
          required: true
          schema:
            description: A webhook's id.
            type: string
        - description: A delivery's id.
          in: path
          name: delivery
          required: true
          schema:
            description: A delivery's id.
            type: string
        - description: A repeat under the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Delivery"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Send a delivery again, now
security:
  - key: []
webhooks:
  event:
    post:
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/WebhookPayload"
        required: true
      responses:
        2XX:
          description: It is delivered.
      summary: What a webhook gets, signed as Standard Webhooks has it
