components:
  schemas:
    Attempt:
      description: Attempt is one try at a delivery.
      properties:
        duration_ms:
          description: How long the attempt took, in milliseconds.
          format: double
          type: number
        error:
          description: Why there was no reply.
          type: string
        status:
          description: The HTTP status of the receiver's reply.
          format: int64
          type: integer
        time:
          description: When the attempt was made.
          format: date-time
          type: string
      required:
        - time
        - duration_ms
      type: object
    BisectRequest:
      additionalProperties: false
      description: BisectRequest asks where a check starts to fail.
      properties:
        allow_network:
          description: Gives the check the branch's network. Otherwise it has no network.
          type:
            - boolean
            - "null"
        check:
          $ref: "#/components/schemas/ExecRequest"
          description: The command to run at each commit that is tried. It passes by exiting with 0, and may not have input or a terminal.
        each:
          description: Runs the check at every commit, instead of searching.
          type:
            - boolean
            - "null"
        good:
          description: A ref for an ancestor at which the check should pass. No earlier commit is tried.
          type:
            - string
            - "null"
      required:
        - check
      type: object
    Bisection:
      description: Bisection is the answer to a BisectRequest.
      properties:
        first_bad:
          anyOf:
            - $ref: "#/components/schemas/Commit"
            - type: "null"
          description: The commit at which the check starts to fail. It is null unless the verdict is found. If every commit was checked, it is the first of the failures that last until the end.
        good_probe:
          $ref: "#/components/schemas/Probe"
          description: The run of the check at the request's good commit, which is made only if no later commit passed.
        last_good:
          anyOf:
            - $ref: "#/components/schemas/Commit"
            - type: "null"
          description: The latest commit at which the check was seen to pass. It is null if the verdict is no_pass.
        probes:
          description: The runs of the check, in the order in which they ran. If every commit was checked, the oldest commit comes first.
          items:
            $ref: "#/components/schemas/Probe"
          type: array
        verdict:
          description: What the probes showed. With found, the check passed at last_good and failed at first_bad. With passes, it passed at the last commit. With no_pass, it failed wherever it was tried.
          enum:
            - found
            - passes
            - no_pass
          type: string
        warnings:
          description: Reasons why the answer may be incomplete.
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
      description: Blame lists the commits that changed a file.
      properties:
        items:
          description: The changes, oldest first. A file that came with the image counts as added by the root commit.
          items:
            $ref: "#/components/schemas/BlameEntry"
          type: array
        path:
          description: The file's absolute path, with symlinks followed.
          type: string
        warnings:
          description: Reasons why the answer may be incomplete.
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
      description: BlameEntry is the change that one commit made to a file.
      properties:
        after:
          $ref: "#/components/schemas/File"
          description: The file as it became. It is absent if the file was removed.
        before:
          $ref: "#/components/schemas/File"
          description: The file as it was. It is absent if the file was added.
        change:
          description: What happened to the file. It counts as changed if its content, target, type, mode or owner differs, but not if only its times do.
          enum:
            - added
            - changed
            - removed
          type: string
        commit:
          $ref: "#/components/schemas/Commit"
          description: The commit that made the change.
        omitted:
          description: Why there is no patch. With binary, the file is not UTF-8 or holds a NUL. With large, the file, or all patches together, exceeded a limit.
          enum:
            - binary
            - large
          type: string
        patch:
          description: A unified diff of the file's text.
          type: string
        path:
          description: The file's path in the guest.
          type: string
        path_bytes:
          contentEncoding: base64
          description: The exact bytes of the path, if it is not UTF-8.
          type: string
      required:
        - commit
        - path
        - change
      type: object
    Branch:
      description: Branch is a line of commits with a head, an output log and at most one VM.
      properties:
        active_seconds:
          description: How long the branch has had a VM, in seconds.
          format: double
          type: number
        base:
          description: The id of the commit that the branch started from.
          type: string
        created_at:
          description: When the branch was made.
          format: date-time
          type: string
        env:
          additionalProperties:
            type: string
          description: The environment variables that every command gets.
          type: object
        expires_at:
          description: When the branch will be released.
          format: date-time
          type: string
        head:
          description: The id of the branch's newest commit.
          type: string
        host:
          description: In a fleet, the host that owns the branch.
          type: string
        id:
          description: The branch's id.
          type: string
        idle_ms:
          description: The branch hibernates after this many milliseconds without use.
          format: int64
          type: integer
        image:
          description: The image that the machine was spawned from.
          type: string
        keep_last:
          description: The branch keeps the machines of this many of its last steps.
          format: int64
          type: integer
        keep_ms:
          description: The branch keeps the machines of its commits for this many milliseconds.
          format: int64
          type: integer
        labels:
          additionalProperties:
            type: string
          description: The caller's own labels, by which branches can be listed and usage reported.
          type: object
        name:
          description: The branch's name, which is empty if it has none.
          type: string
        network:
          $ref: "#/components/schemas/Egress"
          description: The branch's own egress rules. The org's rules apply as well.
        ports:
          description: The guest's ports that are published on the host.
          items:
            $ref: "#/components/schemas/Port"
          type: array
        reason:
          description: Why the branch's VM ended, if it was not asked to, or why its last boot left a volume unmounted or its service down.
          type: string
        region:
          description: The branch runs only on hosts that have this region.
          type: string
        sandbox:
          description: The id of the branch's sandbox, which is shared by the branches that restores opened from one another.
          type: string
        shape:
          $ref: "#/components/schemas/Shape"
          description: The machine's size and features.
        state:
          description: Where the branch is in its life.
          enum:
            - creating
            - running
            - suspended
            - hibernated
            - resuming
            - released
          type: string
        throwaway:
          description: Whether a bisection, a race or a dry run made the branch, and will release it.
          type: boolean
        volumes:
          description: The volumes that the machine has attached.
          items:
            $ref: "#/components/schemas/VolumeMount"
          type:
            - array
            - "null"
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
      description: BranchList is a list of branches, oldest first.
      properties:
        items:
          description: The branches.
          items:
            $ref: "#/components/schemas/Branch"
          type: array
      required:
        - items
      type: object
    BranchStorage:
      description: BranchStorage is one branch's share of what an org stores.
      properties:
        branch:
          description: The branch's id.
          type: string
        exclusive_bytes:
          description: How many bytes releasing this branch, and no other, would free.
          format: int64
          type: integer
      required:
        - branch
        - exclusive_bytes
      type: object
    Build:
      description: Build is the result of a build.
      properties:
        cached:
          description: How many of the steps came from the cache.
          format: int64
          type: integer
        image:
          $ref: "#/components/schemas/Image"
          description: The image, as it is stored. Its commit is the last step's.
        steps:
          description: How many steps the build had.
          format: int64
          type: integer
      required:
        - image
        - steps
        - cached
      type: object
    BuildProgress:
      description: BuildProgress is one thing that has happened in a build.
      properties:
        commit:
          description: The id of the step's commit, once it has one.
          type: string
        data:
          contentEncoding: base64
          description: What the step has printed, on either of its outputs.
          type: string
        detail:
          description: What slow work is doing now, in words for a person.
          type: string
        image:
          description: The image that is being pulled.
          type: string
        instruction:
          description: The step's instruction.
          type: string
        line:
          description: The step's line in the Dockerfile.
          format: int64
          type: integer
        state:
          description: Before the first step, pulling says that an image is being fetched. A step is then cached, or it is running, has any output, and is done or failed. It is waiting while another build runs it. After the last step, starting says that the service is being started. More states may be added.
          type: string
        step:
          description: The step's number, from 1.
          format: int64
          type: integer
        steps:
          description: How many steps the build has.
          format: int64
          type: integer
      required:
        - state
      type: object
    BuildRequest:
      description: BuildRequest asks to build an image from a Dockerfile, with the files of the folder that the client lends.
      properties:
        args:
          additionalProperties:
            type: string
          description: Values for the Dockerfile's ARG instructions. They are stored in the steps that use them, so they are no place for secrets.
          type: object
        dockerfile:
          description: The Dockerfile's text, for one that is not in the folder.
          type: string
        file:
          description: The Dockerfile's path in the folder. The default is Dockerfile, or else Containerfile.
          type: string
        name:
          description: The name to store the image under, such as app or app:v2. Without one, its id is its name.
          type: string
        network:
          $ref: "#/components/schemas/Egress"
          description: The egress rules for RUN and ADD. The org's rules apply as well.
        no_cache:
          description: Runs every step again.
          type: boolean
        registry_auths:
          additionalProperties:
            $ref: "#/components/schemas/RegistryAuth"
          description: Credentials for the images that have to be pulled, by each image's name as the Dockerfile gives it.
          type: object
        secrets:
          additionalProperties:
            type: string
          description: The values for RUN --mount=type=secret, by their ids. They are not stored.
          type: object
        shape:
          $ref: "#/components/schemas/Shape"
          description: The vCPUs and the memory of the machine that builds, and the size of the image's disk.
        start:
          description: Starts the image's service, so that every spawn begins with it running and healthy.
          type: boolean
        target:
          description: The stage to build. The default is the last.
          type: string
      type: object
    Collected:
      description: Collected says what a garbage collection freed.
      properties:
        branches:
          description: How many released branches were removed.
          format: int64
          type: integer
        commits:
          description: How many commits were removed.
          format: int64
          type: integer
        expired:
          description: How many commits had their machines dropped by retention.
          format: int64
          type: integer
        freed_bytes:
          description: How many bytes were freed.
          format: int64
          type: integer
      required:
        - commits
        - branches
        - expired
        - freed_bytes
      type: object
    Commit:
      description: Commit is a whole machine at one instant, and never changes. The fields that describe a command and its outcome are set only in a commit of kind exec or build.
      properties:
        argv:
          description: The program and its arguments, if the command was given in that form.
          items:
            type: string
          type:
            - array
            - "null"
        branch:
          description: The id of the branch that made the commit.
          type: string
        command:
          description: The command line, or the argv quoted as a command line.
          type: string
        connections:
          description: The connections that the machine opened, or was refused, while the command ran.
          items:
            $ref: "#/components/schemas/Connection"
          type:
            - array
            - "null"
        created_at:
          description: When the commit was made.
          format: date-time
          type: string
        cwd:
          description: The folder that the command was run in.
          type: string
        depth:
          description: The number of the commit's ancestors.
          format: int64
          type: integer
        desktop:
          $ref: "#/components/schemas/DesktopStep"
          description: The action of a commit of kind desktop. Such a commit has a screenshot until it expires.
        disk_only:
          description: Whether the commit holds only a synced disk and no memory, because it is a step of a build, or the machine has a GPU or has shut down. Whatever starts from such a commit boots.
          type: boolean
        duration_ms:
          description: How long the command ran by the guest's clock, in milliseconds.
          format: double
          type: number
        exec_id:
          description: The id of the exec whose end made the commit.
          type: string
        exit_code:
          description: "The exit code as a shell reports it: 128+N after signal N, and 124 after a timeout. It is null if there is no outcome."
          format: int64
          type:
            - integer
            - "null"
        expired:
          description: Whether retention has dropped the commit's machine. Its record and its output remain.
          type: boolean
        fingerprint:
          $ref: "#/components/schemas/Fingerprint"
          description: What ran the machine.
        id:
          description: The commit's id.
          type: string
        kind:
          description: "What made the commit: spawn, exec, files, desktop, build, resize, volume, boot, hibernate, manual, checkpoint or rollback. More kinds may be added."
          type: string
        message:
          description: A note on the commit, from the caller or from Ramet.
          type: string
        metadata:
          additionalProperties:
            type: string
          description: The metadata that the caller gave for the commit.
          type: object
        out_of_memory:
          description: Whether the command failed after the guest killed one of its processes for lack of memory.
          type: boolean
        output_seq:
          description: The number of the last frame of output that the commit holds.
          format: int64
          minimum: 0
          type: integer
        parent:
          description: The id of the parent commit. It is null for a root.
          type:
            - string
            - "null"
        pause_ms:
          description: How long the vCPUs were paused for the commit, in milliseconds.
          format: double
          type: number
        rolled_back:
          description: Whether a rollback has undone the commit, of whatever kind, in the history of the ref that was asked for. A fork of it keeps its effects. For a commit that is named by its id or a tag, it means that its command failed and was undone on the branch that ran it.
          type: boolean
        shape:
          $ref: "#/components/schemas/Shape"
          description: The machine's size and features at this commit.
        signal:
          description: The signal that ended the process, such as SIGKILL.
          type: string
        started_at:
          description: When the commit's command, or the typing that it holds, started. Commits of earlier releases lack it.
          format: date-time
          type: string
        stored_bytes:
          description: How many bytes the commit added to the page store.
          format: int64
          type: integer
        tags:
          description: The names of the tags that point to the commit.
          items:
            type: string
          type: array
        timed_out:
          description: Whether the command was ended by its timeout.
          type: boolean
        traced:
          description: Whether the command has a trace.
          type: boolean
        undoes:
          description: In a commit of kind rollback, how many of the commits before it are undone.
          format: int64
          type: integer
        uploaded:
          description: In a fleet, whether the commit is in S3, and so outlasts its host. It is absent outside a fleet.
          type: boolean
          x-absent-is-not-zero: true
        user:
          description: The user that the command was run as.
          type: string
        via:
          description: The id of the branch by way of which the call came to the commit, if another branch made it. To start a machine with that branch's settings, use the ref VIA@{ID}, as the SDKs do when they are given the commit.
          type: string
        volumes:
          description: The volumes that the machine has attached.
          items:
            $ref: "#/components/schemas/VolumeMount"
          type:
            - array
            - "null"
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
      description: CommitList is a list of commits in which parents come before children.
      properties:
        items:
          description: The commits.
          items:
            $ref: "#/components/schemas/Commit"
          type: array
      required:
        - items
      type: object
    CommitRequest:
      additionalProperties: false
      description: CommitRequest asks for a commit of a branch as it is now.
      properties:
        message:
          description: A note to store with the commit.
          maxLength: 4096
          type:
            - string
            - "null"
        metadata:
          additionalProperties:
            type: string
          description: Metadata to store with the commit, by which it can be found later.
          type:
            - object
            - "null"
      type: object
    Connection:
      description: Connection sums up all the connections that were made to one destination while a command ran.
      properties:
        address:
          description: The destination, as IP:PORT. An entry with neither an address nor a name sums up all destinations past the limit.
          type: string
        allowed:
          description: Whether the egress rules allowed the connections.
          type: boolean
        count:
          description: The number of connections.
          format: int64
          type: integer
        name:
          description: The name that the guest looked up, or gave in its TLS hello.
          type: string
        protocol:
          description: The protocol. The value dns stands for a lookup that was refused.
          enum:
            - tcp
            - udp
            - dns
          type: string
        reason:
          description: Why the connections were refused.
          type: string
        received_bytes:
          description: The number of bytes that the guest received.
          format: int64
          type: integer
        sent_bytes:
          description: The number of bytes that the guest sent.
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
      description: Damage is one fault, and what cannot be read because of it.
      properties:
        commits:
          description: The ids of the commits that the fault affects.
          items:
            type: string
          type: array
        detail:
          description: What is wrong, in words for a person.
          type: string
        images:
          description: The images that the fault affects.
          items:
            type: string
          type: array
        volumes:
          description: The versions of volumes that the fault affects, each as NAME@VERSION.
          items:
            type: string
          type:
            - array
            - "null"
      required:
        - detail
        - commits
        - images
      type: object
    Delivery:
      description: Delivery is one event on its way to one webhook.
      properties:
        attempts:
          description: The latest attempts, oldest first.
          items:
            $ref: "#/components/schemas/Attempt"
          type: array
        event:
          $ref: "#/components/schemas/Event"
          description: The event to deliver.
        id:
          description: The delivery's id, which every attempt sends in the header webhook-id.
          type: string
        next_at:
          description: When a pending delivery will be tried next.
          format: date-time
          type: string
        state:
          description: How far the delivery has come.
          enum:
            - pending
            - delivered
            - failed
          type: string
        webhook:
          description: The webhook's id.
          type: string
      required:
        - id
        - webhook
        - state
        - event
        - attempts
      type: object
    DeliveryPage:
      description: DeliveryPage is one page of a webhook's log.
      properties:
        items:
          description: The deliveries, newest first.
          items:
            $ref: "#/components/schemas/Delivery"
          type: array
        next:
          description: The value to pass as before for the next page. It is absent on the last page.
          type: string
      required:
        - items
      type: object
    DesktopRequest:
      additionalProperties: false
      description: DesktopRequest asks for an action, and for a commit with the screen after it.
      properties:
        action:
          description: "What to do: screenshot, click, move, drag, scroll, type or key."
          type: string
        at:
          anyOf:
            - $ref: "#/components/schemas/Point"
            - type: "null"
          description: Where to click, move, scroll or start a drag. By default it is where the pointer is.
        button:
          description: "For click and drag, the button: left, middle or right. The default is left."
          type:
            - string
            - "null"
        clicks:
          description: "For click, the number of clicks: 1, 2 or 3. The default is 1."
          format: int64
          type:
            - integer
            - "null"
        dx:
          description: For scroll, how many notches to turn the wheel to the right. A negative number turns it to the left.
          format: int64
          type:
            - integer
            - "null"
        dy:
          description: For scroll, how many notches to turn the wheel down. A negative number turns it up.
          format: int64
          type:
            - integer
            - "null"
        hold:
          description: For click, drag and scroll, the keys to hold down meanwhile, as in "ctrl+shift".
          type:
            - string
            - "null"
        keys:
          description: For key, the presses, with spaces between them, as in "ctrl+a Delete".
          type:
            - string
            - "null"
        metadata:
          additionalProperties:
            type: string
          description: Metadata to store with the commit, by which it can be found later.
          type:
            - object
            - "null"
        text:
          description: For type, any Unicode text. A line break presses Enter, and a tab character presses Tab.
          type:
            - string
            - "null"
        to:
          anyOf:
            - $ref: "#/components/schemas/Point"
            - type: "null"
          description: Where a drag ends.
        wait_ms:
          description: How many milliseconds after the action the screenshot is taken. By default it is taken as soon as the screen is still.
          format: int64
          type:
            - integer
            - "null"
      required:
        - action
      type: object
    DesktopStep:
      description: DesktopStep is what a commit of kind desktop records beside its screenshot.
      properties:
        action:
          description: "What to do: screenshot, click, move, drag, scroll, type or key."
          type: string
        at:
          $ref: "#/components/schemas/Point"
          description: Where to click, move, scroll or start a drag. By default it is where the pointer is.
        button:
          description: "For click and drag, the button: left, middle or right. The default is left."
          type: string
        clicks:
          description: "For click, the number of clicks: 1, 2 or 3. The default is 1."
          format: int64
          type: integer
        dx:
          description: For scroll, how many notches to turn the wheel to the right. A negative number turns it to the left.
          format: int64
          type: integer
        dy:
          description: For scroll, how many notches to turn the wheel down. A negative number turns it up.
          format: int64
          type: integer
        height:
          description: The screenshot's height, in pixels.
          format: int64
          type: integer
        hold:
          description: For click, drag and scroll, the keys to hold down meanwhile, as in "ctrl+shift".
          type: string
        keys:
          description: For key, the presses, with spaces between them, as in "ctrl+a Delete".
          type: string
        text:
          description: For type, any Unicode text. A line break presses Enter, and a tab character presses Tab.
          type: string
        to:
          $ref: "#/components/schemas/Point"
          description: Where a drag ends.
        width:
          description: The screenshot's width, in pixels.
          format: int64
          type: integer
      required:
        - width
        - height
        - action
      type: object
    Diff:
      description: Diff is everything that differs between two commits.
      properties:
        ended:
          description: The processes that run only in the first commit.
          items:
            $ref: "#/components/schemas/Process"
          type: array
        files:
          description: The files that differ, sorted by path.
          items:
            $ref: "#/components/schemas/FileChange"
          type: array
        from:
          description: The id of the commit that the comparison starts from.
          type: string
        started:
          description: The processes that run only in the second commit.
          items:
            $ref: "#/components/schemas/Process"
          type: array
        to:
          description: The id of the commit that is compared with it.
          type: string
        truncated:
          description: Whether more files differ than one reply can hold. If so, ask for one folder at a time.
          type: boolean
        warnings:
          description: Reasons why the answer may be incomplete.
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
      description: DryRun is what a command would do.
      properties:
        commit:
          $ref: "#/components/schemas/Commit"
          description: The commit that holds the command and its outcome. It is not part of the branch.
        diff:
          $ref: "#/components/schemas/Diff"
          description: What the command changed.
        stderr:
          description: The end of the command's standard error, as text.
          type: string
        stdout:
          description: The end of the command's standard output, as text.
          type: string
        truncated:
          description: Whether earlier output is left out.
          type: boolean
      required:
        - commit
        - diff
        - stdout
        - stderr
      type: object
    DryRunRequest:
      additionalProperties: false
      description: DryRunRequest asks what a command would do.
      properties:
        allow_network:
          description: Gives the command the branch's network, so that whatever it sends is really sent. Otherwise it has no network.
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
          description: A command line for bash, or for sh if the image has no bash.
          type:
            - string
            - "null"
        cwd:
          description: The folder to run in. It is absolute, or relative to the image's working folder.
          type:
            - string
            - "null"
        env:
          additionalProperties:
            type: string
          description: Environment variables for this command, in addition to the branch's.
          type:
            - object
            - "null"
        metadata:
          additionalProperties:
            type: string
          description: Metadata to store with the commit, by which it can be found later.
          type:
            - object
            - "null"
        rollback_on_failure:
          description: Takes the whole machine back to its state before the command, unless the command exits with 0.
          type:
            - boolean
            - "null"
        shell:
          description: Runs the shell itself, which reads its commands from standard input.
          type:
            - boolean
            - "null"
        stdin:
          description: Keeps standard input open for writes. Otherwise the input is empty.
          type:
            - boolean
            - "null"
        terminal:
          anyOf:
            - $ref: "#/components/schemas/TerminalSize"
            - type: "null"
          description: Runs the command on a terminal of this size. All of its output is then on stdout.
        timeout_ms:
          description: Ends the command after this many milliseconds, which count only while the machine runs. Zero means no limit.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        trace:
          description: Records the programs that the command runs, and their system calls.
          type:
            - boolean
            - "null"
        user:
          description: "The user to run as: a name or a number, with an optional :group."
          type:
            - string
            - "null"
      type: object
    Egress:
      additionalProperties: false
      description: Egress holds the rules for outgoing connections of an org or of a branch. A connection must pass both the org's rules and the branch's.
      properties:
        allow:
          description: What may be reached. Each rule is a name, *.name, an address or a CIDR range, with an optional :port.
          items:
            type: string
          type:
            - array
            - "null"
        deny:
          description: What may not be reached, in the same form as allow. A deny rule wins over an allow rule.
          items:
            type: string
          type:
            - array
            - "null"
        mode:
          description: What may be reached without a rule. The default is allowlist if there is an allow rule, and open otherwise.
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
      description: Error is a failure that a user can act on, and the body of every HTTP response that is not a success.
      properties:
        code:
          description: A stable name for the kind of failure. More codes may be added.
          type: string
        commit:
          description: "If a build failed at a step, the commit in which to look: that of a failed RUN, or else that of the step before."
          type: string
        hint:
          description: The next step to take, if one is known.
          type: string
        message:
          description: The cause, in words for a person.
          type: string
      required:
        - code
        - message
      type: object
    Event:
      description: Event is something that happened in a branch's life. The event is durable, and so is everything that it names.
      properties:
        branch:
          description: The branch's id.
          type: string
        commit_id:
          description: The id of the branch's head after the event.
          type: string
        exec_id:
          description: For a command's commit, the exec's id.
          type: string
        exit_code:
          description: For a command's commit, the exit code.
          format: int64
          type: integer
          x-absent-is-not-zero: true
        kind:
          description: For a new commit, its kind.
          type: string
        name:
          description: The branch's name, if it has one.
          type: string
        org:
          description: The id of the branch's org.
          type: string
        output_seq:
          description: For a new commit, the number of the last frame of output that it holds.
          format: int64
          minimum: 0
          type: integer
        previous:
          description: For a change of state, the state that the branch left.
          enum:
            - running
            - suspended
            - hibernated
          type: string
        reason:
          description: Why the branch's VM ended, if it was not asked to.
          type: string
        seq:
          description: The event's number, which counts from 1 in each branch.
          format: int64
          minimum: 0
          type: integer
        state:
          description: The branch's state after the event.
          enum:
            - running
            - suspended
            - hibernated
            - released
          type: string
        time:
          description: When it happened.
          format: date-time
          type: string
        type:
          description: "What happened: branch.spawned, branch.forked, branch.restored, branch.state_changed or commit.created. More types may be added."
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
      description: EventPage is one page of a branch's events.
      properties:
        head_seq:
          description: The number of the branch's newest event.
          format: int64
          minimum: 0
          type: integer
        items:
          description: The events, oldest first.
          items:
            $ref: "#/components/schemas/Event"
          type: array
        next_seq:
          description: The after_seq to pass for the next page. It equals head_seq on the last page.
          format: int64
          minimum: 0
          type: integer
      required:
        - items
        - next_seq
        - head_seq
      type: object
    Exec:
      description: Exec is one run of a command on one branch.
      properties:
        argv:
          description: The program and its arguments, if the command was given in that form.
          items:
            type: string
          type:
            - array
            - "null"
        branch:
          description: The id of the branch that the command runs on.
          type: string
        command:
          description: The command line, or the argv quoted as a command line.
          type: string
        commit_id:
          description: The id of the durable commit that the command's end made.
          type: string
        cwd:
          description: The folder that the command was run in.
          type: string
        duration_ms:
          description: How long the command ran by the guest's clock, in milliseconds.
          format: double
          type: number
        ended_at:
          description: When the command's process ended, by the daemon's clock. Its commit is made after that.
          format: date-time
          type: string
        error:
          $ref: "#/components/schemas/Error"
          description: Why the exec was interrupted or failed. An exec that is done has the error head_moved if it was to be rolled back and could not be.
        exit_code:
          description: "The exit code as a shell reports it: 128+N after signal N, and 124 after a timeout. It is null if there is no outcome."
          format: int64
          type:
            - integer
            - "null"
        id:
          description: The exec's id.
          type: string
        out_of_memory:
          description: Whether the command failed after the guest killed one of its processes for lack of memory.
          type: boolean
        refused:
          description: What the egress rules kept the machine from reaching while the command ran.
          items:
            $ref: "#/components/schemas/Refusal"
          type:
            - array
            - "null"
        rolled_back:
          description: Whether the command failed and was undone. Its commit is then the parent of the commit that undid it.
          type: boolean
        signal:
          description: The signal that ended the process, such as SIGKILL.
          type: string
        started_at:
          description: When the command started.
          format: date-time
          type: string
        state:
          description: Every state but running is final. With done, the command ended with any exit code, and its output and its commit are durable. With interrupted, its VM ended first, and the command never runs on. With failed, it ended or timed out but could not be committed.
          enum:
            - running
            - done
            - interrupted
            - failed
          type: string
        stdin:
          description: Whether the command was started with standard input open.
          type: boolean
        terminal:
          description: Whether the command was started on a terminal.
          type: boolean
        timed_out:
          description: Whether the command was ended by its timeout.
          type: boolean
        user:
          description: The user that the command was run as.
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
      description: ExecList is a list of execs, oldest first.
      properties:
        items:
          description: The execs.
          items:
            $ref: "#/components/schemas/Exec"
          type: array
      required:
        - items
      type: object
    ExecRequest:
      additionalProperties: false
      description: ExecRequest asks to run a command. Exactly one of command, argv and shell must be given.
      properties:
        argv:
          description: A program and its arguments.
          items:
            type: string
          type:
            - array
            - "null"
        command:
          description: A command line for bash, or for sh if the image has no bash.
          type:
            - string
            - "null"
        cwd:
          description: The folder to run in. It is absolute, or relative to the image's working folder.
          type:
            - string
            - "null"
        env:
          additionalProperties:
            type: string
          description: Environment variables for this command, in addition to the branch's.
          type:
            - object
            - "null"
        metadata:
          additionalProperties:
            type: string
          description: Metadata to store with the commit, by which it can be found later.
          type:
            - object
            - "null"
        rollback_on_failure:
          description: Takes the whole machine back to its state before the command, unless the command exits with 0.
          type:
            - boolean
            - "null"
        shell:
          description: Runs the shell itself, which reads its commands from standard input.
          type:
            - boolean
            - "null"
        stdin:
          description: Keeps standard input open for writes. Otherwise the input is empty.
          type:
            - boolean
            - "null"
        terminal:
          anyOf:
            - $ref: "#/components/schemas/TerminalSize"
            - type: "null"
          description: Runs the command on a terminal of this size. All of its output is then on stdout.
        timeout_ms:
          description: Ends the command after this many milliseconds, which count only while the machine runs. Zero means no limit.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        trace:
          description: Records the programs that the command runs, and their system calls.
          type:
            - boolean
            - "null"
        user:
          description: "The user to run as: a name or a number, with an optional :group."
          type:
            - string
            - "null"
      type: object
    File:
      description: File describes a file, folder or other entry in a guest. JSON cannot hold text that is not UTF-8, so such a name or target is also given as bytes.
      properties:
        gid:
          description: The owning group's id.
          format: int32
          minimum: 0
          type: integer
        mode:
          description: The twelve permission bits.
          format: int32
          minimum: 0
          type: integer
        modified_at:
          description: When the content was last changed.
          format: date-time
          type: string
        name:
          description: The entry's name.
          type: string
        name_bytes:
          contentEncoding: base64
          description: The exact bytes of the name, if it is not UTF-8.
          type: string
        size:
          description: The size, in bytes.
          format: int64
          type: integer
        target:
          description: For a symlink, the path that it points to.
          type: string
        target_bytes:
          contentEncoding: base64
          description: The exact bytes of the target, if it is not UTF-8.
          type: string
        type:
          description: What kind of entry it is.
          enum:
            - file
            - folder
            - symlink
            - other
          type: string
        uid:
          description: The owner's user id.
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
      description: FileChange is one path that differs between two commits.
      properties:
        after:
          $ref: "#/components/schemas/File"
          description: The file as it became. It is absent if the file was removed.
        before:
          $ref: "#/components/schemas/File"
          description: The file as it was. It is absent if the file was added.
        change:
          description: What happened to the file. It counts as changed if its content, target, type, mode or owner differs, but not if only its times do.
          enum:
            - added
            - changed
            - removed
          type: string
        omitted:
          description: Why there is no patch. With binary, the file is not UTF-8 or holds a NUL. With large, the file, or all patches together, exceeded a limit.
          enum:
            - binary
            - large
          type: string
        patch:
          description: A unified diff of the file's text.
          type: string
        path:
          description: The file's path in the guest.
          type: string
        path_bytes:
          contentEncoding: base64
          description: The exact bytes of the path, if it is not UTF-8.
          type: string
      required:
        - path
        - change
      type: object
    FileList:
      description: FileList is the content of a folder, sorted by name.
      properties:
        items:
          description: The folder's entries.
          items:
            $ref: "#/components/schemas/File"
          type: array
      required:
        - items
      type: object
    Fingerprint:
      description: Fingerprint records what ran a machine, which decides the hosts that can load its commits.
      properties:
        accelerator:
          description: Either kvm, or tcg for software emulation.
          type: string
        cpu:
          description: The CPU that the guest saw.
          type: string
        host_kernel:
          description: The version of the host's kernel.
          type: string
        layout:
          description: The version of the set of virtual devices.
          format: int64
          type: integer
        machine:
          description: The VMM's machine type.
          type: string
        protocol:
          description: The version of the guest protocol.
          format: int64
          type: integer
        version:
          description: The VMM's version.
          type: string
        vmm:
          description: The name of the virtual machine monitor.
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
    FolderAnswer:
      description: FolderAnswer is a client's answer to one FolderRequest.
      properties:
        digest:
          description: For digest and summarize, the SHA-256 in hex.
          type: string
        entries:
          description: For list, the folder's entries in any order.
          items:
            $ref: "#/components/schemas/FolderEntry"
          type:
            - array
            - "null"
        failure:
          description: Why the request failed, in words for a person.
          type: string
        reason:
          description: Set with failure if the path does not exist, or if a change's condition does not hold.
          enum:
            - missing
            - changed
          type: string
        size:
          description: For read, the file's size in bytes.
          format: int64
          type: integer
      type: object
    FolderEntry:
      description: FolderEntry describes one name in a lent folder, without following a symlink.
      properties:
        age_ms:
          description: How many milliseconds ago the entry last changed, by the client's clock.
          format: int64
          type: integer
        mode:
          description: The twelve permission bits.
          format: int32
          minimum: 0
          type: integer
        modified_ns:
          description: When the content was last changed, in nanoseconds since 1970, in decimal.
          type: string
        name:
          description: The entry's name, in base64.
          type: string
        size:
          description: The size, in bytes.
          format: int64
          type: integer
        stamp:
          description: A text that changes whenever the entry does. For a folder it is always the word folder.
          type: string
        target:
          description: For a symlink, what it points to, in base64.
          type: string
        type:
          description: What kind of entry it is.
          enum:
            - file
            - folder
            - symlink
            - other
          type: string
      required:
        - name
        - type
        - mode
        - size
        - modified_ns
        - stamp
        - age_ms
      type: object
    FolderRequest:
      description: FolderRequest is what the daemon asks of a client that lends it a folder. Each path is a relative path with slashes in base64, and the empty path is the folder itself.
      properties:
        digest:
          description: For a change, the SHA-256 in hex that the file must also have.
          type: string
        mode:
          description: For write, mkdir and chmod, the permission bits.
          format: int32
          minimum: 0
          type: integer
        op:
          description: What to do.
          enum:
            - list
            - summarize
            - digest
            - read
            - stage
            - write
            - mkdir
            - symlink
            - chmod
            - remove
          type: string
        path:
          description: The entry to do it to, in base64.
          type: string
        paths:
          description: For summarize, the folders, each in base64.
          items:
            type: string
          type:
            - array
            - "null"
        size:
          description: For write, the file's size in bytes.
          format: int64
          type: integer
        stamp:
          description: For a change, the stamp that the entry must have. Without one, nothing may be at the path.
          type: string
        target:
          description: For symlink, what the link points to, in base64.
          type: string
      type: object
    ForkRequest:
      additionalProperties: false
      description: ForkRequest asks for new sandboxes at exactly a commit's state.
      properties:
        allow_data_loss:
          description: Lets a cold fork go on without the unsynced writes, if no copy of the machine can be woken.
          type:
            - boolean
            - "null"
        cold:
          description: Boots from the commit's disk, after a copy of the machine has synced it. No program keeps running.
          type:
            - boolean
            - "null"
        count:
          description: How many forks to make. The default is 1.
          format: int64
          type:
            - integer
            - "null"
        env:
          additionalProperties:
            type: string
          description: Environment variables for every command. They are added to any that are inherited.
          type:
            - object
            - "null"
        expire_ms:
          description: Releases the branch this many milliseconds from now. Zero means never. It is never inherited.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        idle_ms:
          description: Hibernates the branch after this many milliseconds without use. Zero means never.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        keep_last:
          description: Keeps the machines of this many last steps, and REF~K for each K below that number. Sleeps and checkpoints do not count. If this and keep_ms are both zero, all machines are kept.
          format: int64
          maximum: 1000000000
          minimum: 0
          type:
            - integer
            - "null"
        keep_ms:
          description: Keeps the machines of commits for this many milliseconds, in addition to those that keep_last keeps.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        labels:
          additionalProperties:
            type: string
          description: Labels of the caller's own. They are added to any that are inherited.
          type:
            - object
            - "null"
        name:
          description: A name that works wherever the branch's id does. It is never inherited.
          type:
            - string
            - "null"
        network:
          anyOf:
            - $ref: "#/components/schemas/Egress"
            - type: "null"
          description: The branch's egress rules.
        no_gpu:
          description: Boots without the GPU that the commit's shape has. It implies cold.
          type:
            - boolean
            - "null"
        ref:
          description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
          type: string
        region:
          description: Runs the branch only on hosts that have this region. It is inherited, and a restore cannot change it.
          type:
            - string
            - "null"
        shape:
          anyOf:
            - $ref: "#/components/schemas/Shape"
            - type: "null"
          description: For a cold fork, the parts of the shape that are to differ from the commit's. A disk cannot shrink.
      required:
        - ref
      type: object
    Frame:
      description: Frame is a piece of a branch's output. It may end inside a UTF-8 character.
      properties:
        data:
          contentEncoding: base64
          description: The bytes that were printed.
          type: string
        exec_id:
          description: The id of the exec that printed the frame. It is absent for what a command's children print after the command has ended.
          type: string
        seq:
          description: The frame's number, which counts from 1 along the branch's history.
          format: int64
          minimum: 0
          type: integer
        stream:
          description: Which of the command's two outputs the frame is from.
          enum:
            - stdout
            - stderr
          type: string
        time:
          description: When the frame was recorded.
          format: date-time
          type: string
      required:
        - seq
        - stream
        - data
        - time
      type: object
    Graph:
      description: Graph is everything that grew from one spawn.
      properties:
        branches:
          description: The branches that have not been released.
          items:
            $ref: "#/components/schemas/Branch"
          type: array
        commits:
          description: The commits, with parents before their children.
          items:
            $ref: "#/components/schemas/Commit"
          type: array
      required:
        - commits
        - branches
      type: object
    Healthcheck:
      description: Healthcheck says how to tell that an image's program is ready. Zero asks for Docker's default.
      properties:
        interval_ms:
          description: The time between two checks, in milliseconds.
          format: int64
          type: integer
        retries:
          description: How many checks in a row must fail for the program to count as unhealthy.
          format: int64
          type: integer
        start_interval_ms:
          description: The time between two checks in the start period, in milliseconds.
          format: int64
          type: integer
        start_period_ms:
          description: How long after the start a failed check does not count, in milliseconds.
          format: int64
          type: integer
        test:
          description: "The check, as Docker writes it: CMD and an argv, CMD-SHELL and a command line, or NONE."
          items:
            type: string
          type: array
        timeout_ms:
          description: How long one check may take, in milliseconds.
          format: int64
          type: integer
      required:
        - test
      type: object
    Host:
      description: Host is one daemon of a fleet.
      properties:
        address:
          description: The address at which the other hosts reach this host.
          type: string
        draining:
          description: Whether the host is drained, or being drained, and so takes no branch.
          type: boolean
        fingerprints:
          description: The fingerprint of each VMM that the host has.
          items:
            $ref: "#/components/schemas/Fingerprint"
          type: array
        id:
          description: The host's id.
          type: string
        joined_at:
          description: When the host joined the fleet.
          format: date-time
          type: string
        load:
          description: The memory of those VMs, as a multiple of the host's own memory.
          format: double
          type: number
        machines:
          description: How many VMs the host had in memory at its last heartbeat.
          format: int64
          type: integer
        region:
          description: The host's region, if it has one.
          type: string
        version:
          description: The host's release of Ramet.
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
      description: HostList is a list of hosts, sorted by id.
      properties:
        items:
          description: The hosts.
          items:
            $ref: "#/components/schemas/Host"
          type: array
      required:
        - items
      type: object
    HostSettings:
      additionalProperties: false
      description: HostSettings is what the operator can change about a host.
      properties:
        draining:
          description: True hibernates the host's branches, and leaves them to the other hosts. False lets the host take branches again.
          type: boolean
      required:
        - draining
      type: object
    IgnoreFile:
      description: IgnoreFile is a .gitignore above a client's folder, or its repository's .git/info/exclude.
      properties:
        path:
          description: The path of the client's folder, from the folder in which the rules start. It is empty if the two are the same.
          type: string
        text:
          description: The rules.
          type: string
      required:
        - path
        - text
      type: object
    Image:
      description: Image is a root file system that an org has stored.
      properties:
        bytes:
          description: The total size of the files in the image's layers, or 0 for a built-in image.
          format: int64
          type: integer
        cmd:
          description: "The image's CMD: the arguments after the entrypoint, or without one a program and its arguments."
          items:
            type: string
          type:
            - array
            - "null"
        commit:
          description: If a build made the image, the commit of its last step. The other steps are that commit's history.
          type: string
        created_at:
          description: When the image was stored, or the zero time for a built-in image.
          format: date-time
          type: string
        entrypoint:
          description: "The image's ENTRYPOINT: a program and its first arguments."
          items:
            type: string
          type:
            - array
            - "null"
        env:
          description: The environment variables that the image sets, each as NAME=value.
          items:
            type: string
          type: array
        expose:
          description: The ports that the image's EXPOSE names, such as 5432/tcp. Ramet publishes none of them by itself.
          items:
            type: string
          type:
            - array
            - "null"
        healthcheck:
          $ref: "#/components/schemas/Healthcheck"
          description: The image's HEALTHCHECK.
        id:
          description: The digest of the image's OCI configuration, or of what a build made it from. It is empty for a built-in image that is not built yet.
          type: string
        labels:
          additionalProperties:
            type: string
          description: The image's labels.
          type: object
        name:
          description: The name under which the image is stored.
          type: string
        started:
          description: Whether every spawn of the image begins with its service running.
          type: boolean
        stop_signal:
          description: The image's STOPSIGNAL.
          type: string
        user:
          description: The user that the image runs commands as.
          type: string
        volumes:
          description: The folders that the image's VOLUME names. They are on the machine's disk, unless a volume is attached there.
          items:
            type: string
          type:
            - array
            - "null"
        work_dir:
          description: The image's working folder.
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
      description: ImageList is a list of images, sorted by name.
      properties:
        items:
          description: The images.
          items:
            $ref: "#/components/schemas/Image"
          type: array
      required:
        - items
      type: object
    Inspection:
      description: Inspection is what a check of an org's data found.
      properties:
        commits:
          description: How many commits were checked.
          format: int64
          type: integer
        damage:
          description: The faults that were found. It is empty if everything is whole.
          items:
            $ref: "#/components/schemas/Damage"
          type: array
        read_bytes:
          description: How many bytes of pages and output were read, if the check was to read every byte.
          format: int64
          type: integer
      required:
        - commits
        - read_bytes
        - damage
      type: object
    Key:
      description: Key is an API key.
      properties:
        access:
          description: What the key may do. A full key may do anything in its org. A read-only key may make GET requests, and wakes no branch. A metrics key may only read /metrics, for every org.
          enum:
            - full
            - read-only
            - metrics
          type: string
        created_at:
          description: When the key was made.
          format: date-time
          type: string
        id:
          description: The key's id, which is not secret.
          type: string
        name:
          description: A note on whose key it is.
          type: string
        org:
          description: The id of the org that the key belongs to.
          type: string
        secret:
          description: The secret to send as the bearer. Only the reply that makes the key has it.
          type: string
      required:
        - id
        - org
        - name
        - access
        - created_at
      type: object
    KeyList:
      description: KeyList is a list of keys, oldest first.
      properties:
        items:
          description: The keys.
          items:
            $ref: "#/components/schemas/Key"
          type: array
      required:
        - items
      type: object
    KeyRequest:
      additionalProperties: false
      description: KeyRequest asks for an API key.
      properties:
        access:
          description: What the key may do. The default is full.
          enum:
            - full
            - read-only
            - metrics
            - null
          type:
            - string
            - "null"
        name:
          description: A note on whose key it is.
          maxLength: 128
          type:
            - string
            - "null"
      type: object
    Notice:
      description: Notice is the daemon's message on the WebSocket. An empty notice is a heartbeat.
      properties:
        branch:
          description: The id of the subscription's branch, once that is known.
          type: string
        end:
          description: Whether the subscription is over, because the branch was released or the client unsubscribed.
          type: boolean
        error:
          $ref: "#/components/schemas/Error"
          description: Why the subscription is over. If the notice names no subscription, the whole socket is about to close.
        event:
          $ref: "#/components/schemas/Event"
          description: The next event.
        frame:
          $ref: "#/components/schemas/Frame"
          description: The next frame of output.
        subscription:
          description: The id of the subscription that the notice is for.
          type: string
      type: object
    Org:
      description: Org is a tenant, with its own branches, tags, images, secrets and keys.
      properties:
        created_at:
          description: When the org was made.
          format: date-time
          type: string
        id:
          description: The org's id.
          type: string
        keep_ended_ms:
          description: An E2B sandbox that was killed or timed out is released after this many milliseconds.
          format: int64
          type: integer
        quotas:
          $ref: "#/components/schemas/Quotas"
          description: The most that the org may use.
        reach:
          description: The addresses, otherwise closed, that the operator has opened to the org.
          items:
            type: string
          type: array
        trusted:
          description: Whether the org may open the host's addresses and private ones with its own rules, and publish ports on any address.
          type: boolean
        used:
          $ref: "#/components/schemas/Resources"
          description: What the org uses now.
      required:
        - id
        - quotas
        - used
        - trusted
        - reach
        - created_at
      type: object
    OrgList:
      description: OrgList is a list of orgs, sorted by id.
      properties:
        items:
          description: The orgs.
          items:
            $ref: "#/components/schemas/Org"
          type: array
      required:
        - items
      type: object
    OrgRequest:
      additionalProperties: false
      description: OrgRequest asks for a new org.
      properties:
        id:
          description: The org's id, which is up to 63 letters, digits and hyphens.
          type: string
        keep_ended_ms:
          description: Releases an E2B sandbox this many milliseconds after it was killed or timed out. Zero means never.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        memory_bytes:
          description: The quota of memory over running and suspended machines, in bytes. Zero means no limit.
          format: int64
          maximum: 1125899906842624
          minimum: 0
          type:
            - integer
            - "null"
        reach:
          description: The addresses, otherwise closed, to open to the org. Each is written as an egress rule.
          items:
            type: string
          type:
            - array
            - "null"
        requests_per_second:
          description: The quota of requests per second from all of the org's keys together. Zero means no limit.
          format: int64
          maximum: 1000000
          minimum: 0
          type:
            - integer
            - "null"
        stored_bytes:
          description: The quota of stored pages, images and output, in bytes. Zero means no limit.
          format: int64
          maximum: 1125899906842624
          minimum: 0
          type:
            - integer
            - "null"
        trusted:
          description: Lets the org open the host's addresses and private ones with its own rules, and publish ports on any address.
          type:
            - boolean
            - "null"
        vcpu:
          description: The quota of vCPUs over running and suspended machines. Zero means no limit.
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
      description: OrgSettings are what the operator chooses for an org. A setting that is left out stays as it is.
      properties:
        keep_ended_ms:
          description: Releases an E2B sandbox this many milliseconds after it was killed or timed out. Zero means never.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        memory_bytes:
          description: The quota of memory over running and suspended machines, in bytes. Zero means no limit.
          format: int64
          maximum: 1125899906842624
          minimum: 0
          type:
            - integer
            - "null"
        reach:
          description: The addresses, otherwise closed, to open to the org. Each is written as an egress rule.
          items:
            type: string
          type:
            - array
            - "null"
        requests_per_second:
          description: The quota of requests per second from all of the org's keys together. Zero means no limit.
          format: int64
          maximum: 1000000
          minimum: 0
          type:
            - integer
            - "null"
        stored_bytes:
          description: The quota of stored pages, images and output, in bytes. Zero means no limit.
          format: int64
          maximum: 1125899906842624
          minimum: 0
          type:
            - integer
            - "null"
        trusted:
          description: Lets the org open the host's addresses and private ones with its own rules, and publish ports on any address.
          type:
            - boolean
            - "null"
        vcpu:
          description: The quota of vCPUs over running and suspended machines. Zero means no limit.
          format: int64
          maximum: 1000000
          minimum: 0
          type:
            - integer
            - "null"
      type: object
    OutputPage:
      description: OutputPage is one page of output.
      properties:
        head_seq:
          description: The number of the frame at which the output ends now.
          format: int64
          minimum: 0
          type: integer
        items:
          description: The frames, oldest first.
          items:
            $ref: "#/components/schemas/Frame"
          type: array
        next_seq:
          description: The after_seq to pass for the next page. It equals head_seq on the last page.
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
      description: Point is a pixel, counted from the top left corner of the screen.
      properties:
        x:
          description: The distance from the left edge, in pixels.
          format: int64
          type: integer
        "y":
          description: The distance from the top edge, in pixels.
          format: int64
          type: integer
      required:
        - x
        - "y"
      type: object
    Policies:
      additionalProperties: false
      description: Policies are the settings that can change while a branch lives. A policy that is left out stays as it is.
      properties:
        expire_ms:
          description: Releases the branch this many milliseconds from now. Zero means never. It is never inherited.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        idle_ms:
          description: Hibernates the branch after this many milliseconds without use. Zero means never.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        keep_last:
          description: Keeps the machines of this many last steps, and REF~K for each K below that number. Sleeps and checkpoints do not count. If this and keep_ms are both zero, all machines are kept.
          format: int64
          maximum: 1000000000
          minimum: 0
          type:
            - integer
            - "null"
        keep_ms:
          description: Keeps the machines of commits for this many milliseconds, in addition to those that keep_last keeps.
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
          description: The branch's egress rules.
      type: object
    Port:
      description: Port is a guest's TCP port that is published on the host.
      properties:
        address:
          description: The address at which the daemon's host listens for it.
          type: string
        port:
          description: The port in the guest.
          format: int64
          type: integer
      required:
        - port
        - address
      type: object
    Probe:
      description: Probe is one run of a bisection's check.
      properties:
        commit:
          $ref: "#/components/schemas/Commit"
          description: The commit that was checked.
        duration_ms:
          description: How long the command ran by the guest's clock, in milliseconds.
          format: double
          type: number
        exit_code:
          description: "The exit code as a shell reports it: 128+N after signal N, and 124 after a timeout. It is null if there is no outcome."
          format: int64
          type:
            - integer
            - "null"
        out_of_memory:
          description: Whether the command failed after the guest killed one of its processes for lack of memory.
          type: boolean
        score:
          description: The last line of stdout, if that is a number. Otherwise it is 1 if the check passed, and 0 if it failed.
          format: double
          type: number
        signal:
          description: The signal that ended the process, such as SIGKILL.
          type: string
        stderr:
          description: The end of the command's standard error, as text.
          type: string
        stdout:
          description: The end of the command's standard output, as text.
          type: string
        timed_out:
          description: Whether the command was ended by its timeout.
          type: boolean
        truncated:
          description: Whether earlier output is left out.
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
      description: Process is a process that was running in a guest at a commit.
      properties:
        command:
          description: The process's arguments, with spaces between them.
          type: string
        pid:
          description: The process id.
          format: int64
          type: integer
        uid:
          description: The id of the user that the process ran as.
          format: int32
          minimum: 0
          type: integer
      required:
        - pid
        - uid
        - command
      type: object
    Program:
      description: Program is a program that a traced command ran.
      properties:
        argv:
          description: The program's arguments.
          items:
            type: string
          type: array
        at_ms:
          description: When it was run, in milliseconds since the command started.
          format: double
          type: number
        path:
          description: The path of the program's file.
          type: string
        pid:
          description: The id of the process that ran it.
          format: int64
          type: integer
      required:
        - at_ms
        - pid
        - path
        - argv
      type: object
    Pruned:
      description: Pruned says what was removed from the build cache.
      properties:
        mounts:
          description: The number of folders that RUN --mount=type=cache had kept.
          format: int64
          type: integer
        steps:
          description: The number of steps.
          format: int64
          type: integer
      required:
        - steps
        - mounts
      type: object
    PublishRequest:
      additionalProperties: false
      description: PublishRequest asks the host to listen for a guest's port.
      properties:
        address:
          description: Where to listen on the daemon's host, as IP:PORT. The default is a free port on the host's loopback.
          type:
            - string
            - "null"
      type: object
    PullRequest:
      additionalProperties: false
      description: PullRequest asks to store the image that a reference names now.
      properties:
        reference:
          description: The OCI reference of the image to pull.
          type: string
        registry_auth:
          anyOf:
            - $ref: "#/components/schemas/RegistryAuth"
            - type: "null"
          description: Credentials for the registry.
      required:
        - reference
      type: object
    Quotas:
      description: Quotas is the most that an org may use. Zero means no limit.
      properties:
        memory_bytes:
          description: The memory of running and suspended machines, in bytes.
          format: int64
          type: integer
        requests_per_second:
          description: The requests per second from all of the org's keys together.
          format: int64
          type: integer
        stored_bytes:
          description: The stored pages, images and output, in bytes.
          format: int64
          type: integer
        vcpu:
          description: The vCPUs of running and suspended machines.
          format: int64
          type: integer
      required:
        - requests_per_second
        - vcpu
        - memory_bytes
        - stored_bytes
      type: object
    Race:
      description: Race is the result of a race between commands.
      properties:
        trials:
          description: The result of each command, in the order of the request.
          items:
            $ref: "#/components/schemas/Trial"
          type: array
        winner:
          description: The index of the first command to exit with 0, whose commit is now the branch's head. It is null if none did.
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
      description: RaceRequest asks to run commands at once, each on a fork of a branch.
      properties:
        commands:
          description: The commands to race. None of them may have input or a terminal.
          items:
            $ref: "#/components/schemas/ExecRequest"
          maxItems: 64
          minItems: 1
          type: array
      required:
        - commands
      type: object
    Refusal:
      description: Refusal is a name or an address that the egress rules kept a machine from reaching.
      properties:
        reason:
          description: Why it was refused.
          type: string
        target:
          description: The name or the address that was refused.
          type: string
        time:
          description: When the machine last tried to reach it.
          format: date-time
          type: string
      required:
        - target
        - reason
        - time
      type: object
    RefusalList:
      description: RefusalList is a list of refusals, oldest first.
      properties:
        items:
          description: The refusals.
          items:
            $ref: "#/components/schemas/Refusal"
          type: array
      required:
        - items
      type: object
    RegistryAuth:
      additionalProperties: false
      description: RegistryAuth holds the credentials for one pull. They are not stored.
      properties:
        identity_token:
          description: A token that is exchanged for access to the registry.
          type:
            - string
            - "null"
        password:
          description: The user's password.
          type:
            - string
            - "null"
        registry_token:
          description: A bearer token that is sent to the registry as it is.
          type:
            - string
            - "null"
        username:
          description: The user's name at the registry.
          type:
            - string
            - "null"
      type: object
    ResizeRequest:
      additionalProperties: false
      description: ResizeRequest asks to grow a machine. A size that is zero or left out stays as it is.
      properties:
        disk_bytes:
          description: The new size of the disk, in bytes.
          format: int64
          type:
            - integer
            - "null"
        memory_bytes:
          description: The new size of the memory, in bytes. The amount that is added is rounded up to a multiple of 128 MiB.
          format: int64
          type:
            - integer
            - "null"
        vcpu:
          description: The new number of vCPUs.
          format: int64
          type:
            - integer
            - "null"
      type: object
    Resolved:
      description: Resolved is what a ref names.
      properties:
        branch:
          $ref: "#/components/schemas/Branch"
          description: The branch, if the ref is one. The commit is then its head.
        commit:
          $ref: "#/components/schemas/Commit"
          description: The commit that the ref names.
      required:
        - commit
      type: object
    Resources:
      description: Resources is an amount of each thing that an org has a quota for.
      properties:
        memory_bytes:
          description: The memory of running and suspended machines, in bytes.
          format: int64
          type: integer
        stored_bytes:
          description: The stored pages, images and output, in bytes.
          format: int64
          type: integer
        vcpu:
          description: The vCPUs of running and suspended machines.
          format: int64
          type: integer
      required:
        - vcpu
        - memory_bytes
        - stored_bytes
      type: object
    RestoreRequest:
      additionalProperties: false
      description: RestoreRequest asks for a new branch from a commit, in the same sandbox.
      properties:
        env:
          additionalProperties:
            type: string
          description: Environment variables for every command. They are added to any that are inherited.
          type:
            - object
            - "null"
        expire_ms:
          description: Releases the branch this many milliseconds from now. Zero means never. It is never inherited.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        hibernate:
          description: A branch to hibernate once the new branch runs. The new branch takes its settings and its sandbox, unless the ref starts from a branch.
          type:
            - string
            - "null"
        idle_ms:
          description: Hibernates the branch after this many milliseconds without use. Zero means never.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        keep_last:
          description: Keeps the machines of this many last steps, and REF~K for each K below that number. Sleeps and checkpoints do not count. If this and keep_ms are both zero, all machines are kept.
          format: int64
          maximum: 1000000000
          minimum: 0
          type:
            - integer
            - "null"
        keep_ms:
          description: Keeps the machines of commits for this many milliseconds, in addition to those that keep_last keeps.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        labels:
          additionalProperties:
            type: string
          description: Labels of the caller's own. They are added to any that are inherited.
          type:
            - object
            - "null"
        name:
          description: A name that works wherever the branch's id does. It is never inherited.
          type:
            - string
            - "null"
        network:
          anyOf:
            - $ref: "#/components/schemas/Egress"
            - type: "null"
          description: The branch's egress rules.
        ref:
          description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
          type: string
        region:
          description: Runs the branch only on hosts that have this region. It is inherited, and a restore cannot change it.
          type:
            - string
            - "null"
      required:
        - ref
      type: object
    Rotation:
      description: Rotation says where a new master key is.
      properties:
        key_file:
          description: The path of the file that holds the new master key.
          type: string
        needs_saving:
          description: Whether the key file is in the home, so that backups are refused until the new key is saved.
          type: boolean
        older_keys:
          description: How many older keys follow it in that file. They are kept to open earlier backups.
          format: int64
          type: integer
      required:
        - key_file
        - older_keys
        - needs_saving
      type: object
    SSHKey:
      description: SSHKey is a public key that may open any of an org's branches.
      properties:
        fingerprint:
          description: The key's fingerprint, which identifies it.
          type: string
        key:
          description: The public key, as a line of authorized_keys.
          type: string
      required:
        - fingerprint
        - key
      type: object
    SSHKeyRequest:
      additionalProperties: false
      description: SSHKeyRequest asks to add a public key.
      properties:
        key:
          description: The public key, as OpenSSH saves it in a .pub file, or as PuTTY does (RFC 4716).
          type: string
      required:
        - key
      type: object
    SSHKeys:
      description: SSHKeys holds the public keys of the SSH server and of an org's users.
      properties:
        host_key:
          description: The server's own public key.
          type: string
        items:
          description: The keys that may open the org's branches.
          items:
            $ref: "#/components/schemas/SSHKey"
          type: array
      required:
        - host_key
        - items
      type: object
    SaveVolumeRequest:
      additionalProperties: false
      description: SaveVolumeRequest asks to make a machine's copy of a volume the volume's next version.
      properties:
        force:
          description: Saves even if another save came between, or the volume of that name is another one. If there is no such volume, it is made.
          type:
            - boolean
            - "null"
      type: object
    Secret:
      description: Secret describes a value that the host puts into a guest's HTTPS requests. The guest never sees the value.
      properties:
        headers:
          description: The request headers into which the value may be put. Without any, these are the usual credential headers.
          items:
            type: string
          type:
            - array
            - "null"
        hosts:
          description: The hosts to which the value may be sent.
          items:
            type: string
          type: array
        name:
          description: The name of the environment variable that holds the placeholder in every command.
          type: string
        placeholder:
          description: The text that the guest sees, and that the host replaces with the value.
          type: string
      required:
        - name
        - hosts
        - placeholder
      type: object
    SecretList:
      description: SecretList is a list of secrets, sorted by name.
      properties:
        items:
          description: The secrets.
          items:
            $ref: "#/components/schemas/Secret"
          type: array
      required:
        - items
      type: object
    SecretRequest:
      additionalProperties: false
      description: SecretRequest sets a secret.
      properties:
        headers:
          description: The request headers into which the value may be put, in place of the usual credential headers such as Authorization and X-Api-Key.
          items:
            type: string
          type:
            - array
            - "null"
        hosts:
          description: The hosts to which the value may be sent. Each is a name or *.name.
          items:
            type: string
          type:
            - array
            - "null"
        value:
          description: The secret's value. No operation ever returns it.
          type: string
      required:
        - value
        - hosts
      type: object
    Shape:
      additionalProperties: false
      description: Shape is the size and the features of a machine. In a request, zero asks for the default.
      properties:
        dedicated:
          description: Whether each vCPU has a host core that no other machine uses.
          type:
            - boolean
            - "null"
        disk_bytes:
          description: The size of the disk, in bytes.
          format: int64
          type:
            - integer
            - "null"
        gpu:
          description: Whether the machine has a PCI device from the host's pool. This is experimental. Such a machine runs on QEMU, and commits only its disk.
          type:
            - boolean
            - "null"
        init:
          description: Whether the image's /sbin/init, such as systemd, runs as process 1.
          type:
            - boolean
            - "null"
        max_memory_bytes:
          description: The most memory that a resize may give the machine. It is fixed for all of its descendants.
          format: int64
          type:
            - integer
            - "null"
        max_vcpu:
          description: The most vCPUs that a resize may give the machine. It is fixed for all of its descendants.
          format: int64
          type:
            - integer
            - "null"
        memory_bytes:
          description: The size of the memory, in bytes.
          format: int64
          type:
            - integer
            - "null"
        nested:
          description: Whether the guest has /dev/kvm. Such a machine runs on QEMU.
          type:
            - boolean
            - "null"
        vcpu:
          description: The number of vCPUs that are online.
          format: int64
          type:
            - integer
            - "null"
      type: object
    SignalRequest:
      additionalProperties: false
      description: SignalRequest asks to signal a command.
      properties:
        signal:
          description: The signal's name or number, such as TERM, SIGTERM or 15. KILL reaches every process that the command started, and the other signals reach its process group.
          type: string
      required:
        - signal
      type: object
    SpawnRequest:
      additionalProperties: false
      description: SpawnRequest asks for a new sandbox from an image.
      properties:
        env:
          additionalProperties:
            type: string
          description: Environment variables for every command. They are added to any that are inherited.
          type:
            - object
            - "null"
        expire_ms:
          description: Releases the branch this many milliseconds from now. Zero means never. It is never inherited.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        idle_ms:
          description: Hibernates the branch after this many milliseconds without use. Zero means never.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        image:
          description: "The image to start from: \"default\", a tag, a stored image, or an OCI reference to pull."
          type:
            - string
            - "null"
        keep_last:
          description: Keeps the machines of this many last steps, and REF~K for each K below that number. Sleeps and checkpoints do not count. If this and keep_ms are both zero, all machines are kept.
          format: int64
          maximum: 1000000000
          minimum: 0
          type:
            - integer
            - "null"
        keep_ms:
          description: Keeps the machines of commits for this many milliseconds, in addition to those that keep_last keeps.
          format: int64
          maximum: 31536000000
          minimum: 0
          type:
            - integer
            - "null"
        labels:
          additionalProperties:
            type: string
          description: Labels of the caller's own. They are added to any that are inherited.
          type:
            - object
            - "null"
        name:
          description: A name that works wherever the branch's id does. It is never inherited.
          type:
            - string
            - "null"
        network:
          anyOf:
            - $ref: "#/components/schemas/Egress"
            - type: "null"
          description: The branch's egress rules.
        region:
          description: Runs the branch only on hosts that have this region. It is inherited, and a restore cannot change it.
          type:
            - string
            - "null"
        registry_auth:
          anyOf:
            - $ref: "#/components/schemas/RegistryAuth"
            - type: "null"
          description: Credentials for the registry, if the image has to be pulled.
        shape:
          anyOf:
            - $ref: "#/components/schemas/Shape"
            - type: "null"
          description: The machine's size and features.
        start:
          description: Runs the image's ENTRYPOINT and CMD, with the branch's variables, and commits the machine once that service is ready. If the service fails, no branch is left.
          type:
            - boolean
            - "null"
        volumes:
          description: Volumes to attach, in order, before the spawn returns.
          items:
            $ref: "#/components/schemas/VolumeMount"
          type:
            - array
            - "null"
      type: object
    Status:
      description: Status describes a daemon.
      properties:
        accelerator:
          description: Either kvm, or tcg for software emulation.
          type: string
        ca_file:
          description: The file with the certificate that clients must trust, if the daemon makes its own. Only the operator is given it.
          type: string
        driver:
          description: The driver on which new machines run.
          type: string
        driver_reason:
          description: Why new machines run on that driver.
          type: string
        home:
          description: The folder in which the daemon keeps its data. Only the operator is given it.
          type: string
        host:
          description: In a fleet, this host's id.
          type: string
        machines:
          description: How many of the org's VMs are in memory now.
          format: int64
          type: integer
        notices:
          description: What is slower or weaker on this host, and why.
          items:
            type: string
          type: array
        org:
          description: The id of the caller's org.
          type: string
        pid:
          description: The daemon's process id. Only the operator is given it.
          format: int64
          type: integer
        region:
          description: This host's region, if it has one.
          type: string
        ssh:
          description: The address at which the daemon serves SSH. Only the operator is given it.
          type: string
        started_at:
          description: When the daemon started.
          format: date-time
          type: string
        store:
          $ref: "#/components/schemas/StoreTraffic"
          description: In a fleet, this host's traffic with S3. Only the operator is given it.
        task:
          $ref: "#/components/schemas/Task"
          description: Slow preparation that a spawn is waiting for, if there is any.
        url:
          description: The URL at which the daemon takes requests with API keys. Only the operator is given it.
          type: string
        version:
          description: The daemon's release of Ramet.
          type: string
        vmm_version:
          description: The version of that driver's virtual machine monitor.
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
      description: Storage says how much room an org's pages and output take.
      properties:
        items:
          description: One entry for each living branch.
          items:
            $ref: "#/components/schemas/BranchStorage"
          type: array
        stored_bytes:
          description: The org's total, in bytes.
          format: int64
          type: integer
        volumes:
          description: One entry for each volume.
          items:
            $ref: "#/components/schemas/VolumeStorage"
          type:
            - array
            - "null"
      required:
        - stored_bytes
        - items
      type: object
    StoreTraffic:
      description: StoreTraffic counts a host's requests for objects in S3, since it joined the fleet.
      properties:
        read_bytes:
          description: The number of bytes that were read.
          format: int64
          type: integer
        reads:
          description: The number of reads.
          format: int64
          type: integer
        writes:
          description: The number of writes.
          format: int64
          type: integer
        written_bytes:
          description: The number of bytes that were written.
          format: int64
          type: integer
      required:
        - reads
        - read_bytes
        - writes
        - written_bytes
      type: object
    StreamLine:
      description: StreamLine is one line of a stream. An empty line is a heartbeat. A stream that stops before a line with end or error was cut off, and can be opened again after the last frame that it gave.
      properties:
        end:
          description: Whether the stream is complete.
          type: boolean
        error:
          $ref: "#/components/schemas/Error"
          description: Why the stream cannot go on.
        exec:
          $ref: "#/components/schemas/Exec"
          description: The exec's final state, on the last line of an exec's stream.
        frame:
          $ref: "#/components/schemas/Frame"
          description: The next frame of output.
        notice:
          description: Tells a person why the command stands still. The stream goes on.
          type: string
      type: object
    Subscription:
      description: Subscription asks for a branch's output and events, from a given place onward.
      properties:
        after_event:
          description: Leaves out the events whose number is this or lower.
          format: int64
          minimum: 0
          type: integer
        after_seq:
          description: Leaves out the frames whose number is this or lower.
          format: int64
          minimum: 0
          type: integer
        branch:
          description: "The branch to follow: its id, a unique prefix of its id, or its name."
          type: string
        events_only:
          description: Leaves out all frames.
          type: boolean
        id:
          description: The client's name for the subscription. The default is the value of branch.
          type: string
      required:
        - branch
      type: object
    SyncProblem:
      description: SyncProblem is a path that a sync did not carry.
      properties:
        path:
          description: The path inside the folder. A byte that is not UTF-8 is shown as U+FFFD.
          type: string
        reason:
          description: Why, in words for a person.
          type: string
      required:
        - path
        - reason
      type: object
    SyncProgress:
      description: SyncProgress is a message from a sync that is under way. Exactly one of its fields is set.
      properties:
        pass:
          $ref: "#/components/schemas/SyncResult"
          description: With watch, the result of a pass that has ended.
        task:
          $ref: "#/components/schemas/Task"
          description: How far a slow pass has come.
      type: object
    SyncRequest:
      description: SyncRequest asks to carry the changes between the folder that the client lends and a folder in a branch's machine.
      properties:
        direction:
          description: Which way the changes go.
          enum:
            - to_machine
            - from_machine
          type: string
        folder_id:
          description: A text that is the same for every sync of the client's folder, and differs for any other folder or computer.
          type: string
        metadata:
          additionalProperties:
            type: string
          description: Metadata for each commit.
          type: object
        outer_ignores:
          description: The ignore files of the repository that holds the client's folder, apart from those in the folder. A later one wins over an earlier one.
          items:
            $ref: "#/components/schemas/IgnoreFile"
          type:
            - array
            - "null"
        overwrite:
          description: Paths inside the folder at and under which the sender's version replaces the receiver's changes. A single dot stands for the whole folder.
          items:
            type: string
          type:
            - array
            - "null"
        path:
          description: The folder in the machine. A relative path starts in the folder where commands do.
          type: string
        watch:
          description: Makes another pass whenever the sender's folder changes, until the client leaves.
          type: boolean
      required:
        - direction
        - path
        - folder_id
      type: object
    SyncResult:
      description: SyncResult is what one pass of a sync did.
      properties:
        bytes:
          description: How many bytes of content were sent.
          format: int64
          type: integer
        commit:
          $ref: "#/components/schemas/Commit"
          description: The pass's commit, if it changed the machine.
        conflicts:
          description: The paths that changed on both sides. The receiver's version was left as it is.
          items:
            $ref: "#/components/schemas/SyncProblem"
          type: array
        failures:
          description: The paths that could not be read or written.
          items:
            $ref: "#/components/schemas/SyncProblem"
          type: array
        kept:
          description: The synced paths that changed only on the receiving side, and were left as they are.
          items:
            type: string
          type: array
        removed:
          description: How many were removed.
          format: int64
          type: integer
        written:
          description: How many files, folders and symlinks were made, replaced or given another mode.
          format: int64
          type: integer
      required:
        - written
        - removed
        - bytes
        - conflicts
        - failures
        - kept
      type: object
    SystemCall:
      description: SystemCall is a system call that a traced command made.
      properties:
        args:
          description: The call's arguments. Paths are quoted, addresses are spelt out, and the rest are numbers.
          items:
            type: string
          type: array
        at_ms:
          description: When it was made, in milliseconds since the command started.
          format: double
          type: number
        error:
          description: The name of the error, such as ENOENT.
          type: string
        name:
          description: The call's name.
          type: string
        pid:
          description: The id of the thread that made the call.
          format: int64
          type: integer
        result:
          description: The call's result. It is -1 if the call failed, and null if it did not return.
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
      description: Tag is a name that keeps a commit, its ancestors and their output.
      properties:
        commit:
          description: The id of the commit that the tag names.
          type: string
        created_at:
          description: When the tag was made.
          format: date-time
          type: string
        name:
          description: The tag's name.
          type: string
        via:
          description: The id of the branch that the tag was made from, if another branch made the commit. A machine that starts from the tag takes that branch's settings.
          type: string
      required:
        - name
        - commit
        - created_at
      type: object
    TagList:
      description: TagList is a list of tags, sorted by name.
      properties:
        items:
          description: The tags.
          items:
            $ref: "#/components/schemas/Tag"
          type: array
      required:
        - items
      type: object
    TagRequest:
      additionalProperties: false
      description: TagRequest asks for a tag.
      properties:
        force:
          description: Moves the tag if it already names another commit.
          type:
            - boolean
            - "null"
        name:
          description: The tag's name.
          type: string
        ref:
          description: A ref for the commit to tag.
          type: string
      required:
        - name
        - ref
      type: object
    Task:
      description: Task is the progress of building, importing or booting an image.
      properties:
        done:
          description: How many units of the work are done.
          format: int64
          type: integer
        step:
          description: What is being done now, in words for a person.
          type: string
        total:
          description: How many units the work has in all.
          format: int64
          type: integer
      required:
        - step
        - done
        - total
      type: object
    TerminalSize:
      additionalProperties: false
      description: TerminalSize is the size of a terminal, in characters.
      properties:
        cols:
          description: The terminal's width.
          format: int64
          maximum: 65535
          minimum: 1
          type: integer
        rows:
          description: The terminal's height.
          format: int64
          maximum: 65535
          minimum: 1
          type: integer
      required:
        - rows
        - cols
      type: object
    Trace:
      description: Trace is what a command and all of its children did until the command ended.
      properties:
        calls:
          description: The system calls, in the order in which they returned.
          items:
            $ref: "#/components/schemas/SystemCall"
          type: array
        programs:
          description: The programs that were run.
          items:
            $ref: "#/components/schemas/Program"
          type: array
        truncated:
          description: Whether the trace reached its limit, so that the rest was not recorded.
          type: boolean
      required:
        - programs
        - calls
      type: object
    Trial:
      description: Trial is a command that ran on a throwaway fork. Its commit can be replayed, read, compared and forked for as long as the commit that it started from is kept.
      properties:
        cancelled:
          description: Whether the command was killed because another one had won.
          type: boolean
        commit:
          $ref: "#/components/schemas/Commit"
          description: The commit that holds the command and its outcome. It is absent if there is an error.
        error:
          $ref: "#/components/schemas/Error"
          description: Why the trial has no commit.
        stderr:
          description: The end of the command's standard error, as text.
          type: string
        stdout:
          description: The end of the command's standard output, as text.
          type: string
        truncated:
          description: Whether earlier output is left out.
          type: boolean
      required:
        - stdout
        - stderr
      type: object
    Usage:
      description: Usage is what machines used while they were running or suspended.
      properties:
        active_seconds:
          description: How long the machines had a VM, in seconds.
          format: double
          type: number
        gib_hours:
          description: The GiB of memory multiplied by the hours for which they were held.
          format: double
          type: number
        vcpu_hours:
          description: The number of vCPUs multiplied by the hours for which they were held.
          format: double
          type: number
      required:
        - active_seconds
        - vcpu_hours
        - gib_hours
      type: object
    UsageLine:
      description: UsageLine is the usage of one branch, or of all branches that have the same value for a label.
      properties:
        active_seconds:
          description: How long the machines had a VM, in seconds.
          format: double
          type: number
        gib_hours:
          description: The GiB of memory multiplied by the hours for which they were held.
          format: double
          type: number
        key:
          description: The branch's id, or the label's value.
          type: string
        name:
          description: The branch's name, if it has one.
          type: string
        vcpu_hours:
          description: The number of vCPUs multiplied by the hours for which they were held.
          format: double
          type: number
      required:
        - key
        - active_seconds
        - vcpu_hours
        - gib_hours
      type: object
    UsageReport:
      description: UsageReport covers an org's branches, including released ones.
      properties:
        items:
          description: One line for each branch, or for each value of the label.
          items:
            $ref: "#/components/schemas/UsageLine"
          type: array
        org:
          description: The org's id.
          type: string
        total:
          $ref: "#/components/schemas/Usage"
          description: The sum of all the lines.
      required:
        - org
        - total
        - items
      type: object
    Volume:
      description: Volume is a named tree of files, which any number of machines can attach without a copy.
      properties:
        name:
          description: The volume's name.
          type: string
        version:
          description: The number of the latest version.
          format: int64
          type: integer
        versions:
          description: The versions that are kept, oldest first.
          items:
            $ref: "#/components/schemas/VolumeVersion"
          type: array
      required:
        - name
        - version
        - versions
      type: object
    VolumeList:
      description: VolumeList is a list of volumes, sorted by name.
      properties:
        items:
          description: The volumes.
          items:
            $ref: "#/components/schemas/Volume"
          type: array
      required:
        - items
      type: object
    VolumeMount:
      additionalProperties: false
      description: VolumeMount is a volume at a folder of a machine.
      properties:
        name:
          description: The volume's name.
          type: string
        path:
          description: The absolute path of the folder in the machine. It is made if it is missing, and what it had is covered.
          type: string
        version:
          description: The version that the machine's copy started as, or was last saved as. In a request, the default is the latest.
          format: int64
          minimum: 0
          type:
            - integer
            - "null"
      required:
        - name
        - path
      type: object
    VolumeStorage:
      description: VolumeStorage is one volume's share of what an org stores.
      properties:
        exclusive_bytes:
          description: How many bytes removing this volume, and nothing else, would free.
          format: int64
          type: integer
        name:
          description: The volume's name.
          type: string
      required:
        - name
        - exclusive_bytes
      type: object
    VolumeVersion:
      description: VolumeVersion is a volume as it was made, or as one save left it.
      properties:
        bytes:
          description: The size of the version's files and of its file system's own records, before compression and without runs of zeros.
          format: int64
          type: integer
        created_at:
          description: When the version was made.
          format: date-time
          type: string
        version:
          description: The version's number, which counts from 1.
          format: int64
          type: integer
      required:
        - version
        - bytes
        - created_at
      type: object
    WatchRequest:
      description: WatchRequest is a client's message on the WebSocket. Exactly one of its fields is set.
      properties:
        subscribe:
          $ref: "#/components/schemas/Subscription"
          description: Starts a subscription, which replaces any that has the same id.
        unsubscribe:
          description: The id of a subscription to end.
          type: string
      type: object
    Webhook:
      description: Webhook is a URL to which an org's events are posted.
      properties:
        created_at:
          description: When the webhook was made.
          format: date-time
          type: string
        disabled:
          description: Whether nothing is sent until the webhook is enabled again.
          type: boolean
        disabled_at:
          description: When the webhook was disabled.
          format: date-time
          type: string
        disabled_reason:
          description: Why the webhook is disabled, in words for a person.
          type: string
        events:
          description: The types of event that are sent. If it is empty, all are.
          items:
            type: string
          type: array
        id:
          description: The webhook's id.
          type: string
        paused_until:
          description: Until when all deliveries wait, because the receiver asked for that or is overloaded.
          format: date-time
          type: string
        secret:
          description: The secret that signs the deliveries. Only the reply that makes the webhook has it.
          type: string
        url:
          description: The URL that events are posted to.
          type: string
      required:
        - id
        - url
        - events
        - created_at
        - disabled
      type: object
    WebhookList:
      description: WebhookList is a list of webhooks, oldest first.
      properties:
        items:
          description: The webhooks.
          items:
            $ref: "#/components/schemas/Webhook"
          type: array
      required:
        - items
      type: object
    WebhookPayload:
      description: WebhookPayload is the body that is posted to a webhook's URL.
      properties:
        data:
          $ref: "#/components/schemas/Event"
          description: The event.
        timestamp:
          description: When the event happened.
          format: date-time
          type: string
        type:
          description: The event's type.
          type: string
      required:
        - type
        - timestamp
        - data
      type: object
    WebhookRequest:
      additionalProperties: false
      description: WebhookRequest asks for a webhook.
      properties:
        events:
          description: The types of event to send. By default, all are sent.
          items:
            type: string
          type:
            - array
            - "null"
        url:
          description: The URL to post events to.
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
  description: |-
    Ramet runs commands in microVMs, and commits the whole machine after each one. The command line and the SDKs do everything through this API. A daemon serves the API's description at `/openapi.yaml` and `/openapi.json`. Fields and error codes are only ever added, so a client should ignore those that it does not know.

    ## Connecting

    Every daemon listens on the Unix socket `ramet.sock` in `RAMET_HOME`, which asks for no key. Whoever can open the socket is the operator. The operator acts in the org that the header `Ramet-Org` names, or else in the org `default`. `ramet serve --listen` adds a TCP listener, on which every request needs the header `Authorization: Bearer KEY`. Beyond the loopback that listener speaks HTTPS, unless it was given `--allow-plaintext`.

    ```sh
    SOCKET=$(ramet status --json | jq -r .home)/ramet.sock    # status starts the daemon
    api() { route=$1; shift; curl -sSN --unix-socket "$SOCKET" "http://localhost/v1$route" "$@"; }

    api /branches --json '{"name": "web"}'
    EXEC=$(api /branches/web/execs --json '{"command": "uname -r"}' | jq -r .id)
    api "/branches/web/execs/$EXEC/stream"
    api /forks --json '{"ref": "web", "count": 2}'
    api /branches/web -X DELETE
    ```

    `--json` needs curl 7.82. With an older curl, write `-H 'Content-Type: application/json' -d` in its place. A socket's path holds at most 107 bytes, so if yours is longer, change to its folder first.

    ## Requests and replies

    - A body is JSON of up to 1 MiB, unless it is a file. The JSON is in UTF-8, or in UTF-16 with a byte-order mark. An operation that takes fields needs a body, even if that is only `{}`.
    - Unknown fields and query parameters are refused. An optional field that is `null`, or an optional query parameter that is empty, counts as left out.
    - A successful reply is 200 with JSON or a file, or 204 with no body.
    - A list has the form `{"items": [...]}`. It is complete, unless its operation takes `limit`.
    - A `{ref}` is a commit's id or a unique prefix of it, a tag, a branch, or a sandbox's id. A branch stands for its machine as it is now, and a sandbox for its newest living branch. Any of these may be followed by `~N`, for the machine N steps ago, or by `^`, for the parent commit.
    - In a path, write a `/` that is part of a name as `%2F`, and `^` as `%5E`.
    - A `GET` does not wake a branch, with two exceptions: reading the branch's files, and streaming a command that was put to sleep by a stop or a crash of the daemon. A `GET` that reads a branch's machine through a `{ref}` may add a commit of kind `checkpoint`.

    ## Retries

    An operation that changes something takes an `Idempotency-Key` header of up to 256 bytes of printable text. It then takes effect only once, however often it is sent:

    ```sh
    api /branches/web/execs -H 'Idempotency-Key: deploy-7' --json '{"command": "./deploy"}'
    ```

    - A repeat gets the first call's reply, with any branches and execs in their present state. If the first call is still under way, the repeat waits for it.
    - A call with a key goes on for 5 seconds after its caller has gone, so that a retry can join it. If no retry does, the branches that the call was making are removed.
    - Using the same key for a different request, or with different content, fails with `key_conflict`. Only a terminal's size may differ.
    - A call that fails, for example with `invalid_cwd`, leaves its key unused. A dry run or a race has used its key as soon as its forks run, so a repeat gets the same failure, or `interrupted` after a crash.

    | A key for | Belongs to | How long it lasts |
    |---|---|---|
    | An exec | The branch, but not its forks | It lasts as long as the branch. It is durable before the command starts, so after a crash a repeat returns the same exec, either running or `interrupted`. |
    | A spawn, fork, restore, import, commit, change to files, dry run or race | The org | It lasts 24 hours. It is written together with the effect, so it holds across a crash. |
    | A webhook or an API key | The org | It lasts as long as what it made. An API key's secret is not stored, so a repeat gives that key a new secret. |
    | A suspend, resume, signal, terminal size, input or change to a host | The org | It lasts until the daemon ends, or for 16,384 such calls. |
    | Anything else | The org | It lasts 24 hours. It is written after the effect, so if the daemon crashes in between, a repeat acts again. A removal then answers `not_found`. |

    ## Output

    Output is a series of frames, numbered from 1 along a branch's history. A number never names two different frames of a branch, even after a crash.

    ```json
    {"seq": 1, "exec_id": "ex-0123456789abcdef", "stream": "stdout", "data": "aGkK", "time": "2026-01-02T03:04:05Z"}
    ```

    `data` is base64, and may end in the middle of a UTF-8 character. What a command's children print after the command has ended has no `exec_id`.

    ### Pages

    A page of output or of events has the form `{"items": [...], "next_seq": N, "head_seq": N}`. It holds up to `limit` items, which is at most 1,000, and it ends sooner once it holds 1 MiB. Pass `next_seq` as the next request's `after_seq`, until it equals `head_seq`.

    ### Streams

    A stream has the type `application/x-ndjson`, with one object on each line:

    | Line | Meaning |
    |---|---|
    | `{"frame": {...}}` | This is the next frame. |
    | `{}` | This is a heartbeat, which is sent every 5 seconds. |
    | `{"notice": "..."}` | This tells a person why the command stands still, as in a suspended branch. The stream goes on. |
    | `{"end": true}` | The stream is complete. For an exec, this line also holds its final state, as `exec`. |
    | `{"error": {...}}` | The stream cannot go on. |

    A stream that stops before a line with `end` or `error` was cut off. Open it again with `after_seq` set to the last frame that it gave. A slow reader never holds up a command.

    ## Errors

    Every failure has the body below. Programs can rely on `code`. `message` gives the cause, and `hint`, which may be absent, gives the next step. The wording of both may change.

    ```json
    {"code": "not_found", "message": "no branch has the id or name \"wbe\"", "hint": "`ramet ls` lists the branches."}
    ```
  title: Ramet
  version: "1"
openapi: 3.1.0
paths:
  /v1/backup:
    get:
      description: Returns a copy of the daemon's home as a tar file, without the master key. It fails with `key_not_saved` until that key has a copy outside the home. Only the operator may call this, on the Unix socket and without a key.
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
      summary: Back up the home
      tags:
        - Stored data
  /v1/branches:
    get:
      description: Lists the org's branches, oldest first. Released branches are listed only if `state` asks for them.
      operationId: listBranches
      parameters:
        - allowEmptyValue: true
          description: Lists only the branches in this state. By default, all that are not released are listed.
          explode: false
          in: query
          name: state
          schema:
            description: Lists only the branches in this state. By default, all that are not released are listed.
            enum:
              - creating
              - running
              - suspended
              - hibernated
              - resuming
              - released
            type: string
        - description: A label, as key=value. It may be repeated, and a branch must have all of them.
          explode: true
          in: query
          name: label
          schema:
            description: A label, as key=value. It may be repeated, and a branch must have all of them.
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
      tags:
        - Branches
    post:
      description: Starts a branch in a new sandbox, and waits until it runs. The first spawn of an image builds and boots it. Meanwhile, `task` in the daemon's status gives the progress.
      operationId: spawn
      parameters:
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Start a branch from an image
      tags:
        - Branches
  /v1/branches/{branch}:
    delete:
      description: Ends a branch for good. Its forks live on, and garbage collection frees whatever no living branch or tag keeps.
      operationId: release
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Release a branch
      tags:
        - Branches
    get:
      description: Returns a branch, even one that has been released.
      operationId: getBranch
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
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
      tags:
        - Branches
    patch:
      description: Replaces the policies that the body gives, and leaves the others as they are. It does not wake the branch.
      operationId: updateBranch
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Change a branch's policies
      tags:
        - Branches
  /v1/branches/{branch}/commits:
    post:
      description: Commits a branch's machine as it is now. The commit is of kind `manual`.
      operationId: commit
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Commit a branch
      tags:
        - History
  /v1/branches/{branch}/desktop/actions:
    post:
      description: Wakes the branch, uses its pointer or its keyboard, and commits with a screenshot of the result.
      operationId: actOnDesktop
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Act on the desktop
      tags:
        - Desktop
  /v1/branches/{branch}/desktop/screen:
    get:
      description: Returns the screen of a running branch as a PNG. It makes no commit, and does not keep the branch awake.
      operationId: getScreen
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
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
      summary: Look at the live screen
      tags:
        - Desktop
  /v1/branches/{branch}/dry-runs:
    post:
      description: Runs a command on a throwaway fork of the branch, and says what it changed there.
      operationId: dryRun
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Try a command without keeping it
      tags:
        - Questions and trials
  /v1/branches/{branch}/events:
    get:
      description: Returns the next events of a branch, oldest first.
      operationId: getEvents
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - allowEmptyValue: true
          description: Leaves out every item whose number is this or lower.
          explode: false
          in: query
          name: after_seq
          schema:
            description: Leaves out every item whose number is this or lower.
            format: uint64
            minimum: 0
            type: integer
        - allowEmptyValue: true
          description: The largest number of items that the page may hold.
          explode: false
          in: query
          name: limit
          schema:
            default: 1000
            description: The largest number of items that the page may hold.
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
      tags:
        - Events and webhooks
  /v1/branches/{branch}/execs:
    get:
      description: Lists the commands that were started on a branch, oldest first.
      operationId: listExecs
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - allowEmptyValue: true
          description: Lists only the execs in this state. By default, all are listed.
          explode: false
          in: query
          name: state
          schema:
            description: Lists only the execs in this state. By default, all are listed.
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
      tags:
        - Execs
    post:
      description: Wakes the branch and starts a command, without waiting for it to end. Stream the exec to get its output and its result.
      operationId: startExec
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: If this key was used on this branch before, the call returns that exec and runs nothing.
          in: header
          name: Idempotency-Key
          schema:
            description: If this key was used on this branch before, the call returns that exec and runs nothing.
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
      summary: Start a command
      tags:
        - Execs
  /v1/branches/{branch}/execs/{exec}:
    get:
      description: Returns a command's present state, with its outcome if it has ended.
      operationId: getExec
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: The exec's id, or a unique prefix of its id.
          in: path
          name: exec
          required: true
          schema:
            description: The exec's id, or a unique prefix of its id.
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
      tags:
        - Execs
  /v1/branches/{branch}/execs/{exec}/signal:
    post:
      description: Sends a signal to a command. It fails with `exec_ended` if the command is no longer running.
      operationId: signalExec
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: The exec's id, or a unique prefix of its id.
          in: path
          name: exec
          required: true
          schema:
            description: The exec's id, or a unique prefix of its id.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      tags:
        - Execs
  /v1/branches/{branch}/execs/{exec}/stdin:
    delete:
      description: Ends a running command's standard input.
      operationId: closeStdin
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: The exec's id, or a unique prefix of its id.
          in: path
          name: exec
          required: true
          schema:
            description: The exec's id, or a unique prefix of its id.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Close a command's input
      tags:
        - Execs
    post:
      description: Writes the body, which is up to 1 MiB of raw bytes, to a running command's standard input, as fast as the command reads it. A write that has `offset` is safe to repeat even without an idempotency key.
      operationId: writeStdin
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: The exec's id, or a unique prefix of its id.
          in: path
          name: exec
          required: true
          schema:
            description: The exec's id, or a unique prefix of its id.
            type: string
        - allowEmptyValue: true
          description: The position of the body's first byte in the whole input. Bytes that the command already got are skipped, and a gap is refused. With -1, the bytes follow whatever came before.
          explode: false
          in: query
          name: offset
          schema:
            default: -1
            description: The position of the body's first byte in the whole input. Bytes that the command already got are skipped, and a gap is refused. With -1, the bytes follow whatever came before.
            format: int64
            minimum: -1
            type: integer
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Write to a command's input
      tags:
        - Execs
  /v1/branches/{branch}/execs/{exec}/stream:
    get:
      description: Sends what a command prints, and then its final state. The stream stays open until the command ends. If the branch is put to sleep, the stream ends with the error `branch_hibernated`, unless the command's input is still open. In that case the stream gets a notice, and the next input wakes the branch.
      operationId: streamExec
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: The exec's id, or a unique prefix of its id.
          in: path
          name: exec
          required: true
          schema:
            description: The exec's id, or a unique prefix of its id.
            type: string
        - allowEmptyValue: true
          description: Leaves out every item whose number is this or lower.
          explode: false
          in: query
          name: after_seq
          schema:
            description: Leaves out every item whose number is this or lower.
            format: uint64
            minimum: 0
            type: integer
      responses:
        "200":
          content:
            application/x-ndjson:
              schema:
                $ref: "#/components/schemas/StreamLine"
          description: Each line is one JSON object, and the last has `end` or `error`.
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Stream a command's output and result
      tags:
        - Execs
  /v1/branches/{branch}/execs/{exec}/terminal:
    put:
      description: Changes the size of the terminal on which a running command was started.
      operationId: resizeTerminal
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: The exec's id, or a unique prefix of its id.
          in: path
          name: exec
          required: true
          schema:
            description: The exec's id, or a unique prefix of its id.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Resize a command's terminal
      tags:
        - Execs
  /v1/branches/{branch}/files:
    delete:
      description: Removes a file or a folder, and commits. A folder must be empty unless `recursive` is set.
      operationId: removeFile
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
            type: string
        - description: Metadata for the commit, as key=value. It may be repeated.
          explode: true
          in: query
          name: metadata
          schema:
            description: Metadata for the commit, as key=value. It may be repeated.
            items:
              type: string
            type:
              - array
              - "null"
        - allowEmptyValue: true
          description: Removes a folder with everything in it.
          explode: false
          in: query
          name: recursive
          schema:
            description: Removes a folder with everything in it.
            type: boolean
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Remove a file or a folder
      tags:
        - Files
    get:
      description: Lists the entries of a folder in the branch's machine, sorted by name.
      operationId: listFiles
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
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
      tags:
        - Files
  /v1/branches/{branch}/files/content:
    get:
      description: Returns the bytes of a file in the branch's machine.
      operationId: readFile
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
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
      tags:
        - Files
    put:
      description: Replaces a file with the request's body, makes the folders above it, and commits. The file is written whole or not at all. Blocks of zeros become holes.
      operationId: writeFile
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
            type: string
        - description: Metadata for the commit, as key=value. It may be repeated.
          explode: true
          in: query
          name: metadata
          schema:
            description: Metadata for the commit, as key=value. It may be repeated.
            items:
              type: string
            type:
              - array
              - "null"
        - allowEmptyValue: true
          description: The file's permission bits, in octal. By default an existing file keeps its mode, and a new one gets 644.
          explode: false
          in: query
          name: mode
          schema:
            description: The file's permission bits, in octal. By default an existing file keeps its mode, and a new one gets 644.
            pattern: ^[0-7]{3,4}$
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Write a file
      tags:
        - Files
  /v1/branches/{branch}/files/mkdir:
    post:
      description: Makes a folder and any that are missing above it, and commits.
      operationId: makeFolder
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
            type: string
        - description: Metadata for the commit, as key=value. It may be repeated.
          explode: true
          in: query
          name: metadata
          schema:
            description: Metadata for the commit, as key=value. It may be repeated.
            items:
              type: string
            type:
              - array
              - "null"
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Make a folder
      tags:
        - Files
  /v1/branches/{branch}/files/move:
    post:
      description: Renames a file or a folder, or moves it into another folder, and commits.
      operationId: moveFile
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
            type: string
        - description: Metadata for the commit, as key=value. It may be repeated.
          explode: true
          in: query
          name: metadata
          schema:
            description: Metadata for the commit, as key=value. It may be repeated.
            items:
              type: string
            type:
              - array
              - "null"
        - description: The new path, or a folder to move into.
          explode: false
          in: query
          name: to
          required: true
          schema:
            description: The new path, or a folder to move into.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Move a file or a folder
      tags:
        - Files
  /v1/branches/{branch}/files/stat:
    get:
      description: Describes a file, folder or other entry in the branch's machine, without following a symlink.
      operationId: statFile
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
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
      summary: Describe a file
      tags:
        - Files
  /v1/branches/{branch}/files/tree:
    get:
      description: Returns everything at a path in the branch's machine, as a tar file. The guest chooses the names in it, so do not trust them.
      operationId: readTree
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
            type: string
        - allowEmptyValue: true
          description: Leaves the holes of sparse files out of the tar file, in GNU's format. GNU tar, bsdtar, Python and Go read that, but node-tar and BusyBox do not. Otherwise holes come as zeros.
          explode: false
          in: query
          name: sparse
          schema:
            description: Leaves the holes of sparse files out of the tar file, in GNU's format. GNU tar, bsdtar, Python and Go read that, but node-tar and BusyBox do not. Otherwise holes come as zeros.
            type: boolean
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
      summary: Read a tree of files
      tags:
        - Files
    put:
      description: Unpacks the request's body, which is a tar file, in a folder, and commits. Holes and blocks of zeros become holes.
      operationId: writeTree
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
            type: string
        - description: Metadata for the commit, as key=value. It may be repeated.
          explode: true
          in: query
          name: metadata
          schema:
            description: Metadata for the commit, as key=value. It may be repeated.
            items:
              type: string
            type:
              - array
              - "null"
        - allowEmptyValue: true
          description: Keeps the owners that the tar file gives. Otherwise everything belongs to the image's user.
          explode: false
          in: query
          name: keep_owners
          schema:
            description: Keeps the owners that the tar file gives. Otherwise everything belongs to the image's user.
            type: boolean
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Write a tree of files
      tags:
        - Files
  /v1/branches/{branch}/hibernate:
    post:
      description: Commits the branch, and then frees its VM.
      operationId: hibernate
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Hibernate a branch
      tags:
        - Branches
  /v1/branches/{branch}/ports/{port}:
    delete:
      description: Has the daemon's host stop listening for a port that was published.
      operationId: unpublishPort
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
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
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Unpublish a port
      tags:
        - Ports and SSH
    put:
      description: Has the daemon's host listen on an address, and pass its connections to a TCP port in the guest.
      operationId: publishPort
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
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
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Publish a port
      tags:
        - Ports and SSH
  /v1/branches/{branch}/ports/{port}/connect:
    post:
      description: "Turns the HTTP connection into a connection to a TCP port in the guest. Send the headers `Connection: Upgrade` and `Upgrade: ramet-stream`, and send nothing more before the reply."
      operationId: connectPort
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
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
          description: The connection now carries the bytes, and either side may end its writing first.
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Connect to a guest's port
      tags:
        - Ports and SSH
  /v1/branches/{branch}/races:
    post:
      description: Runs each command on its own fork of the branch, all at once, and keeps the first that succeeds as the branch's head.
      operationId: race
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Race several commands
      tags:
        - Questions and trials
  /v1/branches/{branch}/refusals:
    get:
      description: Lists the names and addresses that the egress rules have lately kept the branch's VM from reaching.
      operationId: listRefusals
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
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
      summary: List refused connections
      tags:
        - Branches
  /v1/branches/{branch}/resize:
    post:
      description: Adds vCPUs, memory or disk to a running machine, and commits it.
      operationId: resize
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Grow a machine
      tags:
        - Branches
  /v1/branches/{branch}/resume:
    post:
      description: Wakes a branch that is suspended or hibernated.
      operationId: resume
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Resume a branch
      tags:
        - Branches
  /v1/branches/{branch}/ssh:
    post:
      description: "Turns the HTTP connection into an SSH connection to the branch. The login `default` stands for the image's user. Send the headers `Connection: Upgrade` and `Upgrade: ramet-stream`, and send nothing more before the reply."
      operationId: connectSSH
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
      responses:
        "101":
          description: The connection now carries the bytes, and either side may end its writing first.
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Connect to a branch's SSH server
      tags:
        - Ports and SSH
  /v1/branches/{branch}/suspend:
    post:
      description: Pauses the branch's vCPUs. Its VM stays in memory.
      operationId: suspend
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Suspend a branch
      tags:
        - Branches
  /v1/branches/{branch}/sync:
    get:
      description: Carries the changes of the client's folder into a folder of the branch's machine, or the other way. A pass that changes the machine makes one commit. A conflict is part of the result, and is no error. This is a WebSocket, on which the client lends the daemon a folder.
      operationId: syncFolder
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
      responses:
        "101":
          content:
            application/json:
              schema:
                anyOf:
                  - $ref: "#/components/schemas/SyncRequest"
                  - $ref: "#/components/schemas/SyncProgress"
                  - $ref: "#/components/schemas/SyncResult"
                  - $ref: "#/components/schemas/FolderRequest"
                  - $ref: "#/components/schemas/FolderAnswer"
          description: The connection is now a WebSocket. Its messages are the call's request, progress and result, and the daemon's requests about the folder with their answers.
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Sync a folder
      tags:
        - Files
  /v1/branches/{branch}/volumes:
    post:
      description: Mounts a version of a volume in the branch's machine, and commits.
      operationId: attachVolume
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/VolumeMount"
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
      summary: Attach a volume
      tags:
        - Volumes
  /v1/branches/{branch}/volumes/{name}:
    delete:
      description: Unmounts a volume, and commits. What the machine wrote to it and did not save stays only in the earlier commits. It fails with `file_failed` if a program is using the volume.
      operationId: detachVolume
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: The name, as the list gives it.
          in: path
          name: name
          required: true
          schema:
            description: The name, as the list gives it.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Detach a volume
      tags:
        - Volumes
  /v1/branches/{branch}/volumes/{name}/save:
    post:
      description: Makes the branch's copy of a volume the volume's next version, and commits. The commit's `volumes` has the new version's number. It fails with `volume_changed` if another save came between.
      operationId: saveVolume
      parameters:
        - description: The branch's id, a unique prefix of its id, or its name.
          in: path
          name: branch
          required: true
          schema:
            description: The branch's id, a unique prefix of its id, or its name.
            type: string
        - description: The name, as the list gives it.
          in: path
          name: name
          required: true
          schema:
            description: The name, as the list gives it.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/SaveVolumeRequest"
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
      summary: Save a volume
      tags:
        - Volumes
  /v1/builds:
    get:
      description: Builds and stores an image, and makes a commit of each step. Steps that an earlier build has made come from the cache, so the call is safe to repeat. If the client leaves, the build ends, and keeps its finished steps. A step that fails gives build_failed, with the commit in which to look. This is a WebSocket, on which the client lends the daemon a folder.
      operationId: build
      responses:
        "101":
          content:
            application/json:
              schema:
                anyOf:
                  - $ref: "#/components/schemas/BuildRequest"
                  - $ref: "#/components/schemas/BuildProgress"
                  - $ref: "#/components/schemas/Build"
                  - $ref: "#/components/schemas/FolderRequest"
                  - $ref: "#/components/schemas/FolderAnswer"
          description: The connection is now a WebSocket. Its messages are the call's request, progress and result, and the daemon's requests about the folder with their answers.
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Build an image from a Dockerfile
      tags:
        - Builds
  /v1/builds/prune:
    post:
      description: Removes the cache mounts, and the steps that did not lead to a stored image. The next collection frees their bytes. Branches and tags that started from a step stay whole.
      operationId: pruneBuilds
      parameters:
        - description: A repeat with the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Pruned"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Empty the build cache
      tags:
        - Builds
  /v1/check:
    post:
      description: "Looks for damage in what the org stores. Finding damage is not a failure: the reply lists it."
      operationId: check
      parameters:
        - allowEmptyValue: true
          description: Reads every stored byte, and not only the structure.
          explode: false
          in: query
          name: read_data
          schema:
            description: Reads every stored byte, and not only the structure.
            type: boolean
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Check for damage
      tags:
        - Stored data
  /v1/commits:
    get:
      description: Lists the commits that have all of the given metadata.
      operationId: findCommits
      parameters:
        - description: Metadata, as key=value. It may be repeated, and a commit must have all of them.
          explode: true
          in: query
          name: metadata
          required: true
          schema:
            description: Metadata, as key=value. It may be repeated, and a commit must have all of them.
            items:
              type: string
            type:
              - array
              - "null"
        - description: Searches only the commits from the root to this ref.
          explode: false
          in: query
          name: ref
          schema:
            description: Searches only the commits from the root to this ref.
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
      summary: Find commits by their metadata
      tags:
        - Questions and trials
  /v1/egress:
    get:
      description: Returns the rules that apply to all of the org's machines, beside each branch's own.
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
      tags:
        - The org
    put:
      description: Replaces the rules that apply to all of the org's machines.
      operationId: setEgress
      parameters:
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      tags:
        - The org
  /v1/forks:
    post:
      description: Starts new sandboxes whose machines are exactly in a commit's state. Either all of the forks are made or none is.
      operationId: fork
      parameters:
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Fork a commit
      tags:
        - Branches
  /v1/gc:
    post:
      description: Frees whatever no living branch, tag or volume keeps.
      operationId: collect
      parameters:
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Collect garbage
      tags:
        - Stored data
  /v1/hosts:
    get:
      description: Lists the hosts of the fleet, sorted by id. A daemon that is in no fleet has none. Only the operator may call this, on the Unix socket and without a key.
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
      summary: List the hosts of the fleet
      tags:
        - The daemon
  /v1/hosts/{host}:
    patch:
      description: With `draining` true, hibernates the host's branches and returns once it owns none. With `draining` false, lets the host take branches again. Only the operator may call this, on the Unix socket and without a key.
      operationId: updateHost
      parameters:
        - description: The host's id.
          in: path
          name: host
          required: true
          schema:
            description: The host's id.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Drain a host, or end its draining
      tags:
        - The daemon
  /v1/images:
    get:
      description: Lists the images that the org has stored, sorted by name.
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
      tags:
        - The org
  /v1/images/load:
    post:
      description: Stores the image in the request's body, which is an OCI archive or a file from `docker save`. It may be compressed with gzip, zstd, xz or bzip2.
      operationId: loadImage
      parameters:
        - description: The name to store the image under. By default it gets each of its own names, or else its id. In an archive of several images, it also chooses one.
          explode: false
          in: query
          name: name
          schema:
            description: The name to store the image under. By default it gets each of its own names, or else its id. In an archive of several images, it also chooses one.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Load an image from a file
      tags:
        - The org
  /v1/images/pull:
    post:
      description: Pulls the image that an OCI reference names now, and stores it.
      operationId: pullImage
      parameters:
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Pull an image
      tags:
        - The org
  /v1/images/{name}:
    delete:
      description: Removes an image from those that the org has stored.
      operationId: removeImage
      parameters:
        - description: The name, as the list gives it.
          in: path
          name: name
          required: true
          schema:
            description: The name, as the list gives it.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      tags:
        - The org
    get:
      description: Returns the stored or built-in image with a name or an id, and its settings.
      operationId: getImage
      parameters:
        - description: The name, as the list gives it.
          in: path
          name: name
          required: true
          schema:
            description: The name, as the list gives it.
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
      summary: Describe an image
      tags:
        - The org
  /v1/import:
    post:
      description: Makes a hibernated branch from the request's body, which is a file that an export wrote.
      operationId: importHistory
      parameters:
        - description: The new branch's name. By default it is the name that the exported branch had, if that is free.
          explode: false
          in: query
          name: name
          schema:
            description: The new branch's name. By default it is the name that the exported branch had, if that is free.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Import an exported file
      tags:
        - Stored data
  /v1/org:
    get:
      description: Returns the org in which the caller acts, with its quotas and how much of them it uses.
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
      summary: Describe the caller's org
      tags:
        - The org
  /v1/orgs:
    get:
      description: Lists all orgs, sorted by id. Only the operator may call this, on the Unix socket and without a key.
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
      tags:
        - Orgs and keys
    post:
      description: Makes an org with the given id and settings. Only the operator may call this, on the Unix socket and without a key.
      operationId: createOrg
      parameters:
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      tags:
        - Orgs and keys
  /v1/orgs/{org}:
    delete:
      description: Destroys an org with all that it stores. If it has branches, tags or volumes, this needs `force`. Only the operator may call this, on the Unix socket and without a key.
      operationId: removeOrg
      parameters:
        - description: The org's id.
          in: path
          name: org
          required: true
          schema:
            description: The org's id.
            type: string
        - allowEmptyValue: true
          description: Destroys the org's living branches, tags and volumes too.
          explode: false
          in: query
          name: force
          schema:
            description: Destroys the org's living branches, tags and volumes too.
            type: boolean
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Remove an org
      tags:
        - Orgs and keys
    get:
      description: Returns any org, with its quotas and how much of them it uses. Only the operator may call this, on the Unix socket and without a key.
      operationId: getOrg
      parameters:
        - description: The org's id.
          in: path
          name: org
          required: true
          schema:
            description: The org's id.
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
      tags:
        - Orgs and keys
    patch:
      description: Changes the settings that the body gives, and leaves the others as they are. Only the operator may call this, on the Unix socket and without a key.
      operationId: updateOrg
      parameters:
        - description: The org's id.
          in: path
          name: org
          required: true
          schema:
            description: The org's id.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Change an org's settings
      tags:
        - Orgs and keys
  /v1/orgs/{org}/keys:
    get:
      description: Lists an org's API keys, oldest first and without their secrets. Only the operator may call this, on the Unix socket and without a key.
      operationId: listKeys
      parameters:
        - description: The org's id.
          in: path
          name: org
          required: true
          schema:
            description: The org's id.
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
      tags:
        - Orgs and keys
    post:
      description: Makes an API key for an org. Only this reply holds the key's `secret`. Only the operator may call this, on the Unix socket and without a key.
      operationId: createKey
      parameters:
        - description: The org's id.
          in: path
          name: org
          required: true
          schema:
            description: The org's id.
            type: string
        - description: A repeat with the same idempotency key returns the same API key, with a new secret.
          in: header
          name: Idempotency-Key
          schema:
            description: A repeat with the same idempotency key returns the same API key, with a new secret.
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
      summary: Make an API key
      tags:
        - Orgs and keys
  /v1/orgs/{org}/keys/{key}:
    delete:
      description: Revokes an API key. That ends its open calls and streams, its tokens, and the SSH keys that only it has added. Only the operator may call this, on the Unix socket and without a key.
      operationId: revokeKey
      parameters:
        - description: The org's id.
          in: path
          name: org
          required: true
          schema:
            description: The org's id.
            type: string
        - description: The key's id.
          in: path
          name: key
          required: true
          schema:
            description: The key's id.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Revoke an API key
      tags:
        - Orgs and keys
  /v1/refs/{ref}:
    get:
      description: Returns the commit that a ref names, and also the branch if the ref is a branch.
      operationId: resolve
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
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
      summary: Resolve a ref
      tags:
        - History
  /v1/refs/{ref}/bisect:
    post:
      description: Runs a check on throwaway forks of the commits in the ref's history, to find where it starts to fail.
      operationId: bisect
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      tags:
        - Questions and trials
  /v1/refs/{ref}/blame:
    get:
      description: Lists the commits in the ref's history that added, changed or removed a file.
      operationId: blame
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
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
      tags:
        - Questions and trials
  /v1/refs/{ref}/commits:
    get:
      description: Lists the commits from the root to the ref, oldest first.
      operationId: listCommits
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - allowEmptyValue: true
          description: Lists only the commits of this kind. By default, all are listed.
          explode: false
          in: query
          name: kind
          schema:
            description: Lists only the commits of this kind. By default, all are listed.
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
      summary: List a ref's history
      tags:
        - History
  /v1/refs/{ref}/diff:
    get:
      description: Says which files and processes the ref's last step changed. With `from`, it compares the ref with that commit instead.
      operationId: diff
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - description: The ref to compare with, which may be of any branch. By default it is the machine before the last step.
          explode: false
          in: query
          name: from
          schema:
            description: The ref to compare with, which may be of any branch. By default it is the machine before the last step.
            type: string
        - description: Compares only this file or folder.
          explode: false
          in: query
          name: path
          schema:
            description: Compares only this file or folder.
            type: string
        - allowEmptyValue: true
          description: Leaves the patches out.
          explode: false
          in: query
          name: stat
          schema:
            description: Leaves the patches out.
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
      summary: Compare two commits
      tags:
        - Questions and trials
  /v1/refs/{ref}/export:
    get:
      description: Returns a commit and its history as one file. If the file lacks output that is damaged, the reply has the header `Ramet-Warning`.
      operationId: exportHistory
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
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
      summary: Export a commit with its history
      tags:
        - Stored data
  /v1/refs/{ref}/files:
    get:
      description: Lists the entries of a folder as a commit has it, sorted by name.
      operationId: listFilesAt
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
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
      tags:
        - Files
  /v1/refs/{ref}/files/content:
    get:
      description: Returns the bytes of a file as a commit has it.
      operationId: readFileAt
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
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
      tags:
        - Files
  /v1/refs/{ref}/files/stat:
    get:
      description: Describes a file, folder or other entry as a commit has it, without following a symlink.
      operationId: statFileAt
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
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
      summary: Describe a file of a commit
      tags:
        - Files
  /v1/refs/{ref}/files/tree:
    get:
      description: Returns everything at a path as a commit has it, as a tar file. The guest chooses the names in it, so do not trust them.
      operationId: readTreeAt
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
          explode: false
          in: query
          name: path
          required: true
          schema:
            description: A path in the guest, percent-encoded. It may hold any bytes but NUL. A relative path starts in the folder where commands do.
            type: string
        - allowEmptyValue: true
          description: Leaves the holes of sparse files out of the tar file, in GNU's format. GNU tar, bsdtar, Python and Go read that, but node-tar and BusyBox do not. Otherwise holes come as zeros.
          explode: false
          in: query
          name: sparse
          schema:
            description: Leaves the holes of sparse files out of the tar file, in GNU's format. GNU tar, bsdtar, Python and Go read that, but node-tar and BusyBox do not. Otherwise holes come as zeros.
            type: boolean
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
      summary: Read a tree of files of a commit
      tags:
        - Files
  /v1/refs/{ref}/graph:
    get:
      description: Lists the commits and the living branches that grew from the same spawn as the ref.
      operationId: getGraph
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - allowEmptyValue: true
          description: Leaves out the commits that were made before this time, which is in the form of RFC 3339.
          explode: false
          in: query
          name: since
          schema:
            description: Leaves out the commits that were made before this time, which is in the form of RFC 3339.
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
      summary: Read the graph of commits
      tags:
        - History
  /v1/refs/{ref}/output:
    get:
      description: Returns the next frames of what a branch, or one commit's command, printed.
      operationId: getOutput
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - allowEmptyValue: true
          description: Leaves out every item whose number is this or lower.
          explode: false
          in: query
          name: after_seq
          schema:
            description: Leaves out every item whose number is this or lower.
            format: uint64
            minimum: 0
            type: integer
        - allowEmptyValue: true
          description: The largest number of items that the page may hold.
          explode: false
          in: query
          name: limit
          schema:
            default: 1000
            description: The largest number of items that the page may hold.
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
      summary: Read a page of output
      tags:
        - Reading output
  /v1/refs/{ref}/output/stream:
    get:
      description: Sends what a branch, or one commit's command, printed. The stream ends where the output ends now, unless the ref is a branch and `follow` is set.
      operationId: streamOutput
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
            type: string
        - allowEmptyValue: true
          description: Leaves out every item whose number is this or lower.
          explode: false
          in: query
          name: after_seq
          schema:
            description: Leaves out every item whose number is this or lower.
            format: uint64
            minimum: 0
            type: integer
        - allowEmptyValue: true
          description: If the ref is a branch, keeps the stream open for more output until the branch is released.
          explode: false
          in: query
          name: follow
          schema:
            description: If the ref is a branch, keeps the stream open for more output until the branch is released.
            type: boolean
      responses:
        "200":
          content:
            application/x-ndjson:
              schema:
                $ref: "#/components/schemas/StreamLine"
          description: Each line is one JSON object, and the last has `end` or `error`.
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Stream output
      tags:
        - Reading output
  /v1/refs/{ref}/screenshot:
    get:
      description: Returns the screenshot of a commit of kind `desktop` as a PNG.
      operationId: getScreenshot
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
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
      summary: Read a commit's screenshot
      tags:
        - Desktop
  /v1/refs/{ref}/trace:
    get:
      description: Lists the programs that a commit's command ran and the system calls that it made. The command must have been started with `trace`.
      operationId: getTrace
      parameters:
        - description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
          in: path
          name: ref
          required: true
          schema:
            description: A commit id or unique prefix, a tag, a branch, a sandbox, BRANCH@{COMMIT} for a commit with a branch's settings, REF~N for the machine N steps ago, or REF^ for the parent.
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
      summary: Read a command's trace
      tags:
        - Questions and trials
  /v1/restores:
    post:
      description: Starts a new branch at a commit's state, in the same sandbox. The old branch is left as it is, unless `hibernate` names it.
      operationId: restore
      parameters:
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Restore a commit
      tags:
        - Branches
  /v1/rotate-key:
    post:
      description: Makes a new master key, and seals the orgs' data keys with it. Only the operator may call this, on the Unix socket and without a key.
      operationId: rotateKey
      parameters:
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Rotate the master key
      tags:
        - Stored data
  /v1/secrets:
    get:
      description: Lists the org's secrets, sorted by name and without their values.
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
      summary: List the secrets
      tags:
        - The org
  /v1/secrets/{name}:
    delete:
      description: Removes one of the org's secrets.
      operationId: removeSecret
      parameters:
        - description: The name, as the list gives it.
          in: path
          name: name
          required: true
          schema:
            description: The name, as the list gives it.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      tags:
        - The org
    put:
      description: Stores a value that the host puts into guests' HTTPS requests to the given hosts. A guest sees only a placeholder.
      operationId: setSecret
      parameters:
        - description: The name, as the list gives it.
          in: path
          name: name
          required: true
          schema:
            description: The name, as the list gives it.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      tags:
        - The org
  /v1/ssh-keys:
    get:
      description: Lists the public keys that may open the org's branches, and gives the server's own key.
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
      tags:
        - Ports and SSH
    post:
      description: Lets the holder of a public key open any of the org's branches over SSH, until the public key is removed or the caller's API key is revoked.
      operationId: addSSHKey
      parameters:
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Add an SSH key
      tags:
        - Ports and SSH
  /v1/ssh-keys/{fingerprint}:
    delete:
      description: Removes a public key from those that may open the org's branches, and ends its connections.
      operationId: removeSSHKey
      parameters:
        - description: The key's fingerprint, as the list of keys gives it.
          in: path
          name: fingerprint
          required: true
          schema:
            description: The key's fingerprint, as the list of keys gives it.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      tags:
        - Ports and SSH
  /v1/status:
    get:
      description: Returns the daemon's version, driver and addresses, and any slow preparation that a spawn is waiting for.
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
      tags:
        - The daemon
  /v1/stop:
    post:
      description: Hibernates every branch and ends the daemon. If a branch cannot be committed, the call fails and the daemon carries on. Only the operator may call this, on the Unix socket and without a key.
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
      summary: Stop the daemon
      tags:
        - The daemon
  /v1/storage:
    get:
      description: Reports how much the org stores, and how much releasing each branch or removing each volume would free.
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
      summary: Report storage
      tags:
        - Stored data
  /v1/tags:
    get:
      description: Lists the org's tags, sorted by name.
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
      tags:
        - History
    post:
      description: Gives a commit a name, which keeps the commit, its ancestors and their output from being collected.
      operationId: tag
      parameters:
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Tag a commit
      tags:
        - History
  /v1/tags/{name}:
    delete:
      description: Removes a tag. Its commits can then be collected, unless something else keeps them.
      operationId: untag
      parameters:
        - description: The tag's name.
          in: path
          name: name
          required: true
          schema:
            description: The tag's name.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      tags:
        - History
  /v1/usage:
    get:
      description: Reports the time, vCPUs and memory that the org's branches have used, including released branches.
      operationId: getUsage
      parameters:
        - description: A label, as key=value. It may be repeated, and a branch must have all of them.
          explode: true
          in: query
          name: label
          schema:
            description: A label, as key=value. It may be repeated, and a branch must have all of them.
            items:
              type: string
            type:
              - array
              - "null"
        - description: A label's key. The report then has a line for each value of that label, and not for each branch.
          explode: false
          in: query
          name: by
          schema:
            description: A label's key. The report then has a line for each value of that label, and not for each branch.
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
      summary: Report usage
      tags:
        - The org
  /v1/volumes:
    get:
      description: Lists the org's volumes with their versions, sorted by name.
      operationId: listVolumes
      responses:
        "200":
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/VolumeList"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: List the volumes
      tags:
        - Volumes
    post:
      description: Makes a volume whose first version has the files in the request's body, which is a tar file. Without a body, the volume is empty. The body is read no faster than it is stored, so what has been sent shows the progress.
      operationId: createVolume
      parameters:
        - description: "The volume's name: ASCII letters, digits and _ . -, starting with a letter or a digit."
          explode: false
          in: query
          name: name
          required: true
          schema:
            description: "The volume's name: ASCII letters, digits and _ . -, starting with a letter or a digit."
            type: string
        - allowEmptyValue: true
          description: Keeps the owners that the tar file gives. Otherwise everything belongs to root.
          explode: false
          in: query
          name: keep_owners
          schema:
            description: Keeps the owners that the tar file gives. Otherwise everything belongs to root.
            type: boolean
        - description: A repeat with the same key gets the first reply, and has no effect.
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
                $ref: "#/components/schemas/Volume"
          description: OK
        default:
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/Error"
          description: Error
      summary: Make a volume
      tags:
        - Volumes
  /v1/volumes/{name}:
    delete:
      description: Removes a volume with all its versions. The machines and commits that have it attached stay whole.
      operationId: removeVolume
      parameters:
        - description: The name, as the list gives it.
          in: path
          name: name
          required: true
          schema:
            description: The name, as the list gives it.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Remove a volume
      tags:
        - Volumes
  /v1/watch:
    get:
      description: "Opens a WebSocket that carries the output and the events of any number of branches. Each text message is one JSON object: a `WatchRequest` from the client, or a `Notice` from the daemon."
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
      summary: Follow many branches on a WebSocket
      tags:
        - Events and webhooks
  /v1/webhooks:
    get:
      description: Lists the org's webhooks, oldest first and without their secrets.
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
      tags:
        - Events and webhooks
    post:
      description: Has the org's events posted to a URL. Only this reply holds the `secret` that signs the deliveries.
      operationId: createWebhook
      parameters:
        - description: A repeat with the same key returns the same webhook.
          in: header
          name: Idempotency-Key
          schema:
            description: A repeat with the same key returns the same webhook.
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
      summary: Add a webhook
      tags:
        - Events and webhooks
  /v1/webhooks/{webhook}:
    delete:
      description: Removes a webhook together with its log of deliveries.
      operationId: removeWebhook
      parameters:
        - description: The webhook's id.
          in: path
          name: webhook
          required: true
          schema:
            description: The webhook's id.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Remove a webhook
      tags:
        - Events and webhooks
  /v1/webhooks/{webhook}/deliveries:
    get:
      description: Returns a webhook's deliveries, newest first. Pass the reply's `next` as `before` to get the following page.
      operationId: getDeliveries
      parameters:
        - description: The webhook's id.
          in: path
          name: webhook
          required: true
          schema:
            description: The webhook's id.
            type: string
        - allowEmptyValue: true
          description: Lists only the deliveries in this state. By default, all are listed.
          explode: false
          in: query
          name: state
          schema:
            description: Lists only the deliveries in this state. By default, all are listed.
            enum:
              - pending
              - delivered
              - failed
            type: string
        - description: The previous page's value of next. By default, the page starts at the newest delivery.
          explode: false
          in: query
          name: before
          schema:
            description: The previous page's value of next. By default, the page starts at the newest delivery.
            type: string
        - allowEmptyValue: true
          description: The largest number of items that the page may hold.
          explode: false
          in: query
          name: limit
          schema:
            default: 1000
            description: The largest number of items that the page may hold.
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
      summary: Read a page of a webhook's log
      tags:
        - Events and webhooks
  /v1/webhooks/{webhook}/deliveries/{delivery}/retry:
    post:
      description: Sends a delivery again now, or at the end of its webhook's pause. The webhook must be enabled.
      operationId: retryDelivery
      parameters:
        - description: The webhook's id.
          in: path
          name: webhook
          required: true
          schema:
            description: The webhook's id.
            type: string
        - description: The delivery's id.
          in: path
          name: delivery
          required: true
          schema:
            description: The delivery's id.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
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
      summary: Retry a delivery
      tags:
        - Events and webhooks
  /v1/webhooks/{webhook}/enable:
    post:
      description: Turns a webhook on again after its receiver answered 410. It also ends a pause, and sends the pending deliveries now.
      operationId: enableWebhook
      parameters:
        - description: The webhook's id.
          in: path
          name: webhook
          required: true
          schema:
            description: The webhook's id.
            type: string
        - description: A repeat with the same key gets the first reply, and has no effect.
          in: header
          name: Idempotency-Key
          schema:
            type: string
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
      summary: Enable a webhook
      tags:
        - Events and webhooks
security:
  - key: []
tags:
  - description: A branch is a line of commits with a head, an output log and at most one VM. Its policies are `network`, `idle_ms`, `expire_ms`, `keep_last` and `keep_ms`, and they can change while it lives. A value of 0 turns a policy off.
    name: Branches
  - description: An exec is one run of a command on a branch. The command runs on when its caller goes away, and its end makes a commit. A command that exits with a code other than 0 is not a failure of the API. The `state` of an `Exec` says how it ended.
    name: Execs
  - description: What these operations return depends on the ref. For a branch, it is all that the branch and its ancestors printed. For a commit of kind `exec`, it is what that command printed, and the numbers skip the frames of overlapping commands. For any other commit, it is what was printed since its parent.
    name: Reading output
  - description: An operation under `/branches` wakes the branch and uses its machine as it is now, and each change makes one commit of kind `files`. An operation under `/refs` reads a throwaway copy of a commit, and wakes nothing. If only that commit's disk could be read, the reply has the header `Ramet-Warning`.
    name: Files
  - description: A volume is a named tree of files with numbered versions. A machine that attaches one gets a copy of its own, which takes no time or room, and which is part of its commits. An operation under `/branches` wakes the branch, and makes one commit of kind `volume`.
    name: Volumes
  - description: These operations use the screen, the pointer and the keyboard of a machine that has a display.
    name: Desktop
  - description: These operations let programs outside a machine connect to it.
    name: Ports and SSH
  - description: These operations make, name and list commits. A commit is a whole machine at one instant, and never changes.
    name: History
  - description: These operations ask what a step did, or what a command would do. A command in a bisection, a dry run or a race has the fields of an exec, except for `shell`, `stdin`, `terminal` and `rollback_on_failure`.
    name: Questions and trials
  - description: Each branch numbers its events from 1. A client can read them in pages, follow them on a WebSocket, or have each posted to a URL as a `WebhookPayload`.
    name: Events and webhooks
  - description: These operations build images from Dockerfiles, and manage the cache of their steps.
    name: Builds
  - description: "These operations manage what all branches of the caller's org share: images, egress rules, secrets and usage."
    name: The org
  - description: An org is a tenant, with its own branches, tags, images and secrets. The operator manages the orgs and their API keys.
    name: Orgs and keys
  - description: These operations measure, free, check and copy what is stored.
    name: Stored data
  - description: These operations concern the daemon itself, and the fleet that it may belong to.
    name: The daemon
webhooks:
  event:
    post:
      description: The daemon signs this request as the Standard Webhooks specification describes.
      requestBody:
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/WebhookPayload"
        required: true
      responses:
        2XX:
          description: The event counts as delivered.
        "410":
          description: The webhook is disabled.
        default:
          description: The event is sent again later. `Retry-After`, 429, 502 and 504 pause the whole webhook.
      summary: Deliver an event to a webhook
x-error-codes:
  - code: invalid_request
    description: The request is malformed or exceeds a limit. The status is 413 for a body that is too large, and 415 for a `Content-Type` that is not JSON.
    status: 400
  - code: invalid_shape
    description: A machine's size is out of range, exceeds its ceiling, or would shrink.
    status: 400
  - code: invalid_cwd
    description: The command cannot run in the given folder.
    status: 400
  - code: invalid_user
    description: The command cannot run as the given user.
    status: 400
  - code: ambiguous_ref
    description: Several ids start with the given prefix.
    status: 400
  - code: unauthorized
    description: The API key is missing, unknown or revoked.
    status: 401
  - code: forbidden
    description: The key's access or the org's trust does not allow the request.
    status: 403
  - code: quota_exceeded
    description: The org would exceed its quota of vCPUs or memory, or has used up its quota of storage.
    status: 403
  - code: not_found
    description: The org has no such thing, or there is no such route. The status is 405 if the path has routes for other methods.
    status: 404
  - code: org_not_empty
    description: The org has branches, tags or volumes, and `force` is not set.
    status: 409
  - code: name_taken
    description: A living branch, a tag, a volume or an org already has the name.
    status: 409
  - code: key_conflict
    description: The idempotency key was already used for a different request.
    status: 409
  - code: key_not_saved
    description: A backup would need a master key whose only copy is in the home. `ramet save-key` makes another.
    status: 409
  - code: head_moved
    description: A race or a rollback would have undone another caller's work, so everything was kept.
    status: 409
  - code: volume_changed
    description: A save would replace a version of the volume that the machine's copy does not come from, and `force` is not set.
    status: 409
  - code: exec_ended
    description: A signal, input or a change of the terminal's size came after the command had ended.
    status: 409
  - code: interrupted
    description: The daemon ended or the guest shut down while a command ran, or the machine slept during a transfer.
    status: 409
  - code: file_failed
    description: The guest's file system refused the operation, and the message says why.
    status: 409
  - code: port_unavailable
    description: Nothing listens on the guest's port, or the host's address is taken.
    status: 409
  - code: no_desktop
    description: The machine has no display that answers, or the live screen was asked of a branch that is not running.
    status: 409
  - code: incompatible_commit
    description: This host's VMM, CPU or release of Ramet cannot load the commit.
    status: 409
  - code: data_loss
    description: A cold fork cannot sync the commit's disk, and `allow_data_loss` is not set.
    status: 409
  - code: branch_hibernated
    description: The branch was put to sleep while the call waited for a command. The command goes on at the next wake.
    status: 409
  - code: already_running
    description: Another daemon holds the home. This error comes from a daemon that is starting.
    status: 409
  - code: branch_released
    description: The branch has been released.
    status: 410
  - code: commit_expired
    description: The retention policy has dropped the commit's machine.
    status: 410
  - code: image_unavailable
    description: An image cannot be pulled, read or unpacked, or is for another platform.
    status: 422
  - code: build_failed
    description: A step of a Dockerfile failed. The message has its line, and commit has the commit in which to look.
    status: 422
  - code: service_failed
    description: An image's service exited, or did not get ready. The message has its last output.
    status: 422
  - code: host_unsupported
    description: The host lacks FUSE, a writable home, or the KVM, nesting or GPU that was asked for.
    status: 422
  - code: rate_limited
    description: The org has too many requests, open calls or subscriptions. The header `Retry-After` says when to try again.
    status: 429
  - code: image_build_failed
    description: A built-in image could not be built.
    status: 500
  - code: vm_failed
    description: The VM ended without being asked to, hung, or could not start the command.
    status: 500
  - code: store_damaged
    description: Stored data fails its integrity check.
    status: 500
  - code: store_refused
    description: The home belongs to a newer release or to another program, its master key is missing or wrong, or a fleet's database, store and key do not belong together.
    status: 500
  - code: internal
    description: Something else went wrong, and `daemon.log` has the error.
    status: 500
  - code: insufficient_memory
    description: The host has too little memory for the machine or the command.
    status: 503
  - code: insufficient_cpu
    description: The host has too few cores.
    status: 503
  - code: insufficient_gpu
    description: No GPU of the host's pool is free.
    status: 503
  - code: missing_tool
    description: A program that Ramet needs is missing or too old.
    status: 503
  - code: store_unavailable
    description: A fleet's S3 store cannot be reached or refuses requests, or a commit is only on a host that cannot be reached.
    status: 503
  - code: no_host
    description: No host has the region that was asked for, or all hosts that have it are drained.
    status: 503
  - code: unavailable
    description: The daemon is stopping, or the branch is moving between the hosts of a fleet. An SDK also gives this code when it cannot reach the daemon.
    status: 503
  - code: disk_full
    description: The disk that holds the home is full, or nearly full.
    status: 507
