calls:
  # These are the methods of a client.
  spawn: / image volumes registry_auth start shape name env labels region network idle_ms expire_ms keep_last keep_ms
  fork: ref / cold allow_data_loss no_gpu shape name env labels region network idle_ms expire_ms keep_last keep_ms
  fork_many: ref count / cold allow_data_loss no_gpu shape env labels region network idle_ms expire_ms keep_last keep_ms
  restore: ref / hibernate name env labels region network idle_ms expire_ms keep_last keep_ms
  get_branch: branch
  list_branches: / state labels
  update: branch / network idle_ms expire_ms keep_last keep_ms
  resize: branch / vcpu memory_bytes disk_bytes
  suspend: branch
  resume: branch
  hibernate: branch
  release: branch
  list_refusals: branch
  # A command is a shell line or argv. Without one, it is the shell itself.
  exec: branch command / cwd env user timeout_ms metadata trace rollback_on_failure stdin terminal
  run: branch command / cwd env user timeout_ms metadata trace rollback_on_failure
  attach: branch exec
  get_exec: branch exec
  list_execs: branch / state
  commit: branch / message metadata
  resolve: ref
  get_commits: ref / kind
  find_commits: metadata / ref
  get_graph: ref
  tag: ref name / force
  list_tags: ""
  untag: tag
  get_output: ref / after_seq limit
  replay: ref / after_seq follow
  get_events: branch / after_seq limit
  watch: ""
  diff: ref / from path stat
  blame: ref path
  get_trace: ref
  bisect: ref check / good each allow_network cwd env user timeout_ms
  dry_run: branch command / allow_network cwd env user timeout_ms metadata trace
  race: branch commands / cwd env user timeout_ms metadata trace
  list_files: branch path
  stat_file: branch path
  read_file: branch path
  write_file: branch path data / mode metadata
  read_tree: branch path / sparse
  write_tree: branch path data / keep_owners metadata
  make_folder: branch path / metadata
  move_file: branch path to / metadata
  remove_file: branch path / recursive metadata
  list_volumes: ""
  create_volume: name source / keep_owners on_progress
  remove_volume: volume
  attach_volume: branch volume path / version
  save_volume: branch volume / force
  detach_volume: branch volume
  sync_to: branch local remote / overwrite watch folder_id metadata on_progress
  sync_from: branch remote local / overwrite watch folder_id on_progress
  # In Go each action is Act.
  act: branch / action at to button clicks dx dy text keys hold wait_ms metadata
  take_screenshot: branch / wait_ms metadata
  click: branch at / button clicks hold wait_ms metadata
  move_pointer: branch at / wait_ms metadata
  drag: branch at to / button hold wait_ms metadata
  scroll: branch / at dx dy hold wait_ms metadata
  type_text: branch text / wait_ms metadata
  press_keys: branch keys / wait_ms metadata
  get_screenshot: ref
  get_screen: branch
  publish: branch port / address
  unpublish: branch port
  dial: branch port
  dial_ssh: branch
  list_ssh_keys: ""
  add_ssh_key: key
  remove_ssh_key: key
  list_images: ""
  get_image: image
  pull_image: reference / registry_auth
  load_image: data / name
  remove_image: image
  build: folder / name file dockerfile target no_cache start args secrets registry_auths shape network on_progress
  prune_builds: ""
  get_egress: ""
  set_egress: / mode allow deny
  list_secrets: ""
  set_secret: name value hosts / headers
  remove_secret: secret
  get_usage: / labels by
  create_webhook: url / events
  list_webhooks: ""
  remove_webhook: webhook
  enable_webhook: webhook
  get_deliveries: webhook / state before limit
  retry_delivery: webhook delivery
  get_own_org: ""
  get_org: org
  list_orgs: ""
  create_org: id / vcpu memory_bytes stored_bytes requests_per_second trusted reach
  update_org: org / vcpu memory_bytes stored_bytes requests_per_second trusted reach
  remove_org: org / force
  create_key: org / name access
  list_keys: org
  revoke_key: org key
  list_hosts: ""
  update_host: host / draining
  status: ""
  gc: ""
  get_storage: ""
  check: / read_data
  export_history: ref
  import_history: data / name
  backup: ""
  rotate_key: ""
  stop: ""
  # These are the methods of an execution.
  result: ""
  frames: / after_seq
  write: data
  close_stdin: ""
  send_signal: signal
  resize_terminal: rows cols
  # These are the methods of a watcher.
  subscribe: branch / after_seq after_event events_only
  unsubscribe: subscription
  close: ""
  # These are the driver's own calls. Every call that changes something also takes idempotency_key.
  connect: / url api_key home binary silence_ms patience_ms
  leave: branch / release
  talk: / data
  take: / count
  follow: count
  join: ""

# The scenarios run in order, and share what they save.
scenarios:
  - name: the core
    steps:
      - {call: connect, with: {url: $url}, save: client}
      - {call: spawn, with: {name: team/main, labels: {my_team: é}, env: {MY_WORD: one}}, save: br, want: {state: running, labels: {my_team: é}, shape: {vcpu: 1}}}
      - {call: exec, with: {branch: $br, command: "echo $MY_WORD >/dev/shm/f; echo out; echo err >&2; exit 3"}, save: e}
      - {call: result, on: e, save: res, want: {stdout: "out\n", stderr: "err\n", exit_code: 3, state: done, commit_id: {$not: ""}}}
      - {call: fork, with: {ref: $res.commit_id}, save: alt, want: {head: $res.commit_id, sandbox_id: {$not: $br.sandbox_id}}}
      - {call: run, with: {branch: $br.id, command: [rm, /dev/shm/f]}, want: {exit_code: 0, stdout: ""}}
      - {call: get_commits, with: {ref: $br.sandbox_id}, save: log, want: [{kind: spawn, parent: null}, {id: $res.commit_id, exit_code: 3}, {command: rm /dev/shm/f}]}
      - {call: get_commits, with: {ref: $br, kind: spawn}, want: [{depth: 0}]}
      - {call: restore, with: {ref: $log.1}, save: b, want: {sandbox_id: $br.sandbox_id, head: $res.commit_id}}
      - {call: run, with: {branch: $b, command: cat f, cwd: /dev/shm}, want: {stdout: "one\n"}}
      - {call: get_output, with: {ref: $b.id}, save: page, want: {head_seq: 3, next_seq: 3, items: [{seq: 1}, {seq: 2}, {data: {$bytes: "one\n"}}]}}
      - {call: get_output, with: {ref: $b, after_seq: 1, limit: 1}, want: {head_seq: 3, next_seq: 2, items: [{seq: 2}]}}
      - {call: suspend, with: {branch: $b}, want: {state: suspended}}
      - {call: resume, with: {branch: $b}, want: {state: running}}
      - {call: hibernate, with: {branch: $b}, want: {state: hibernated}}
      - {call: release, with: {branch: $b}, want: {state: released}}
      - {call: list_branches, want: [{id: $br.id}, {id: $alt.id}]}

  - name: a commit keeps the branch that it came from
    steps:
      - {call: fork, with: {ref: $br, network: {mode: none}}, save: jail}
      - {call: get_commits, with: {ref: $jail, kind: spawn}, save: inherited, want: [{branch: $br.id, via: $jail.id}]}
      - {call: fork, with: {ref: $inherited.0}, save: forked, want: {network: {mode: none}}}
      - {call: release, with: {branch: $forked}}
      - {call: restore, with: {ref: $inherited.0}, save: restored, want: {network: {mode: none}, sandbox_id: $jail.sandbox_id}}
      - {call: release, with: {branch: $restored}}
      - {call: release, with: {branch: $jail}}

  - name: errors are typed
    steps:
      - {call: get_branch, with: {branch: ..}, error: not_found}
      - {call: get_branch, with: {branch: "a?b=c#d %2F"}, error: not_found}
      - {call: get_branch, with: {branch: ""}, error: invalid_request}
      - {call: run, with: {branch: $b, command: "true"}, error: branch_released}
      - {call: run, with: {branch: $br, command: "true", cwd: /nowhere}, error: invalid_cwd}
      - {call: spawn, with: {name: team/main}, error: name_taken}
      - {call: spawn, with: {shape: {vcpu: 99}}, error: invalid_shape}
      - {call: spawn, with: {shape: {gpu: true}}, error: host_unsupported}
      - {call: fork_many, with: {ref: $br, count: 0}, error: invalid_request}
      - {call: send_signal, on: e, with: {signal: TERM}, error: exec_ended}
      - {call: replay, with: {ref: nobody}, error: not_found}

  - name: events, and many branches on one socket
    steps:
      - call: get_events
        with: {branch: $b}
        want:
          head_seq: 7
          items:
            - {type: branch.restored, commit_id: $res.commit_id}
            - {type: commit.created, kind: exec, exit_code: 0}
            - {state: suspended, previous: running}
            - {state: running}
            - {kind: hibernate}
            - {state: hibernated}
            - {state: released}
      - {call: watch, save: w}
      - {call: subscribe, on: w, with: {branch: $b, after_seq: 2, after_event: 1}}
      - call: take
        on: w
        want: {$printed: "one\n", $events: [commit.created, branch.state_changed, branch.state_changed, commit.created, branch.state_changed, branch.state_changed]}
      - {call: subscribe, on: w, with: {branch: nobody}, save: missing}
      - {call: take, on: w, want: [{subscription: $missing, error: {code: not_found}}]}
      - {call: subscribe, on: w, with: {branch: team/main, after_event: 4, events_only: true}, save: quiet}
      - {call: subscribe, on: w, with: {branch: $alt, after_seq: 2}, save: loud}
      - {call: take, on: w, with: {count: 1}, want: [{subscription: $loud, branch: $alt.id, event: {type: branch.forked}}]}
      - {call: run, with: {branch: $alt, command: "for i in {1..20}; do echo $i; sleep 0.02; done"}}
      - {call: unsubscribe, on: w, with: {subscription: $quiet}}
      - {call: leave, with: {branch: $alt}}
      - {call: get_branch, with: {branch: $alt}, save: alt, want: {state: hibernated}}
      - {call: leave, with: {branch: $alt, release: true}}
      - call: take
        on: w
        want:
          $printed: "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n13\n14\n15\n16\n17\n18\n19\n20\n"
          $events: [commit.created, commit.created, branch.state_changed, branch.state_changed]
      - {call: close, on: w}

  - name: streams that are cut give exact output
    steps:
      - {call: run, with: {branch: $br, command: "for c in {a..p}; do printf $c; sleep 0.03; done"}, save: res, want: {stdout: abcdefghijklmnop}}
      - {call: replay, with: {ref: $res}, want: {$printed: abcdefghijklmnop}}
      - {call: replay, with: {ref: team/main, after_seq: 2}, want: {$printed: abcdefghijklmnop}}
      - {call: attach, with: {branch: $br, exec: $res}, save: e}
      - {call: frames, on: e, want: {$printed: abcdefghijklmnop}}
      # This prints one character in two writes, and a byte that is not UTF-8.
      - {call: run, with: {branch: $br, command: 'printf "\xe2\x82"; sleep 0.3; printf "\xac"; printf "\xff" >&2'}, want: {stdout: €, stdout_bytes: {$bytes: €}, stderr: "\uFFFD"}}

  - name: input and signals arrive once
    steps:
      - {call: exec, with: {branch: $br, stdin: true}, save: e}
      - {call: write, on: e, with: {data: {$bytes: "echo one\n"}}}
      - {call: write, on: e, with: {data: {$bytes: "echo two\n"}}}
      - {call: list_execs, with: {branch: $br, state: running}, want: [{id: $e.id, stdin: true}]}
      - {call: close_stdin, on: e}
      - {call: result, on: e, want: {stdout: "one\ntwo\n"}}
      - {call: exec, with: {branch: $br, command: exec sleep 1d, terminal: {rows: 24, cols: 80}}, save: e}
      - {call: resize_terminal, on: e, with: {rows: 50, cols: 132}}
      - {call: send_signal, on: e, with: {signal: KILL}}
      - {call: result, on: e, want: {exit_code: 137, signal: SIGKILL}}
      - {call: get_exec, with: {branch: $br, exec: $e}, want: {state: done, terminal: true}}
      - {call: run, with: {branch: $br, command: sleep 1d, timeout_ms: 100}, want: {exit_code: 124, timed_out: true}}

  - name: open streams delay no command
    steps:
      - {call: exec, with: {branch: $br, command: 'printf "a\xe2\x82"; read; printf "\xac"', stdin: true}, save: e}
      - {call: follow, on: e, with: {count: 300}, save: streams}
      - {call: run, with: {branch: $br, command: echo beside}, want: {stdout: "beside\n"}}
      - {call: close_stdin, on: e}
      - {call: join, on: streams, want: [a€]}

  - name: silence is an error, and a quiet command is not
    steps:
      - {call: connect, with: {url: $url, silence_ms: 500, patience_ms: 500}, save: hasty}
      - {call: connect, with: {url: $url, silence_ms: 7000, patience_ms: 2000}, save: calm}
      - {call: exec, on: calm, with: {branch: $br, command: sleep 10; echo ok}, save: quiet}
      - {call: attach, on: hasty, with: {branch: $br, exec: $quiet}, save: e}
      - {do: silent}
      - {call: result, on: e, error: unavailable}
      - {call: gc, on: hasty, error: unavailable}
      - {do: faulty}
      - {call: result, on: quiet, want: {stdout: "ok\n"}}

  - name: files
    steps:
      - {call: write_file, with: {branch: $br, path: /d/a b&é, data: {$bytes: "one\0"}, mode: 0o750}, save: wrote, want: {kind: files}}
      - {call: stat_file, with: {branch: $br, path: /d/a b&é}, want: {size: 4, mode: 0o750, type: file}}
      - {call: move_file, with: {branch: $br, path: /d/a b&é, to: /d/f}, want: {parent: $wrote.id}}
      - {call: read_tree, with: {branch: $br, path: /d}, save: tree}
      - {call: make_folder, with: {branch: $br, path: /e}}
      - {call: write_tree, with: {branch: $br, path: /e, data: {$base64: $tree}, keep_owners: true}}
      - {call: list_files, with: {branch: $br, path: /e/d}, want: [{name: f}]}
      - {call: read_file, with: {branch: $br, path: /e/d/f}, want: {$bytes: "one\0"}}
      - {call: remove_file, with: {branch: $br, path: /e, recursive: true}, want: {kind: files}}
      - {call: read_file, with: {branch: $br, path: /e/d/f}, error: not_found}

  - name: ports and SSH
    steps:
      - call: run
        with:
          branch: $br
          command: >-
            perl -MIO::Socket -e '$s = IO::Socket::INET->new(LocalPort => 7, Listen => 1); exit if fork;
            close STDOUT; close STDERR; $c = $s->accept; print $c uc join "", <$c>'
        want: {exit_code: 0}
      - {call: dial, with: {branch: $br, port: 7}, save: conn}
      - {call: talk, on: conn, with: {data: {$bytes: hello}}, want: {$bytes: HELLO}}
      - {call: dial, with: {branch: $br, port: 8}, error: port_unavailable}
      - {call: dial_ssh, with: {branch: $br}, save: conn}
      - {call: talk, on: conn, want: {$bytes: SSH-}}
      - {call: publish, with: {branch: $br, port: 7}, want: {port: 7, address: {$not: ""}}}
      - {call: unpublish, with: {branch: $br, port: 7}}
      - {call: add_ssh_key, with: {key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f}, save: key}
      - {call: list_ssh_keys, want: {items: [{fingerprint: $key.fingerprint}], host_key: {$not: ""}}}
      - {call: remove_ssh_key, with: {key: $key}}

  - name: settings
    steps:
      - {call: set_egress, with: {mode: none}, want: {mode: none}}
      - {call: get_egress, want: {mode: none}}
      - {call: update, with: {branch: $br, idle_ms: 3600000, network: {deny: [a.example]}}, want: {idle_ms: 3600000, network: {deny: [a.example]}}}
      - {call: list_refusals, with: {branch: $br}, want: []}
      - {call: resize, with: {branch: $br, vcpu: 99}, error: invalid_shape}
      - {call: set_secret, with: {name: MY_TOKEN, value: long enough, hosts: [a.example], headers: [x-key]}, save: secret}
      - {call: list_secrets, want: [{name: MY_TOKEN, placeholder: $secret.placeholder, headers: [X-Key]}]}
      - {call: remove_secret, with: {secret: $secret}}
      - {call: list_images, want: []}
      - {call: pull_image, with: {reference: Not a reference}, error: not_found}
      - {call: load_image, with: {data: {$bytes: not an image}, name: app}, error: image_unavailable}
      - {call: get_image, with: {image: app}, error: not_found}
      - {call: spawn, with: {start: true}, error: invalid_request}
      - {call: remove_image, with: {image: app}, error: not_found}
      - {call: get_usage, with: {labels: {my_team: é}, by: my_team}, want: {items: [{key: é}], total: {active_seconds: {$not: 0}}}}

  - name: history and webhooks
    steps:
      # The org's network is off, so nothing is sent.
      - {call: create_webhook, with: {url: "https://a.example/hook", events: [commit.created]}, save: hook, want: {secret: {$not: ""}}}
      - {call: list_webhooks, want: [{id: $hook.id}]}
      - {call: commit, with: {branch: $br, message: why}, save: made, want: {kind: manual, message: why}}
      - {call: get_deliveries, with: {webhook: $hook, limit: 5}, save: sent, want: {items: [{state: pending, event: {commit_id: $made.id}}]}}
      - {call: retry_delivery, with: {webhook: $hook, delivery: $sent.items.0.id}, want: {state: pending}}
      - {call: enable_webhook, with: {webhook: $hook}, want: {id: $hook.id, disabled: false}}
      - {call: remove_webhook, with: {webhook: $hook}}
      - {call: tag, with: {ref: $made, name: v1.0}, save: tag, want: {commit: $made.id}}
      - {call: list_tags, want: [{name: v1.0}]}
      - {call: resolve, with: {ref: $tag}, want: {commit: {id: $made.id, tags: [v1.0]}}}
      - {call: untag, with: {tag: $tag}}
      - {call: get_graph, with: {ref: $br}, want: {branches: [{id: $br.id}]}}

  - name: a key holds across a crash
    steps:
      - {call: run, with: {branch: $br, command: echo x >>/count, idempotency_key: count}, save: res}
      - {call: write_file, with: {branch: $br, path: /once, data: {$bytes: a}, idempotency_key: write}, save: wrote}
      - {call: fork_many, with: {ref: $br, count: 2, labels: {try: "1"}, idempotency_key: fork}, save: forks}
      - {call: spawn, with: {labels: {try: "1"}, idempotency_key: spawn}, save: fresh}
      - {do: crash}
      - {call: run, with: {branch: $br, command: echo x >>/count, idempotency_key: count}, want: {id: $res.id, commit_id: $res.commit_id}}
      - {call: write_file, with: {branch: $br, path: /once, data: {$bytes: a}, idempotency_key: write}, want: {id: $wrote.id}}
      - {call: fork_many, with: {ref: $br, count: 2, labels: {try: "1"}, idempotency_key: fork}, want: [{id: $forks.0.id}, {id: $forks.1.id}]}
      - {call: spawn, with: {labels: {try: "1"}, idempotency_key: spawn}, want: {id: $fresh.id}}
      - {call: run, with: {branch: $br, command: other, idempotency_key: count}, error: key_conflict}
      - {call: write_file, with: {branch: $br, path: /once, data: {$bytes: b}, idempotency_key: write}, error: key_conflict}
      - {call: fork_many, with: {ref: $br, count: 3, idempotency_key: fork}, error: key_conflict}
      - {call: spawn, with: {idempotency_key: spawn}, error: key_conflict}
      - {call: get_branch, with: {branch: $forks.1}, want: {head: $wrote.id}}
      - {call: list_branches, with: {labels: {try: "1"}, state: hibernated}, want: [{}, {}, {}]}

  - name: orgs and keys
    steps:
      - {call: create_org, with: {id: acme, vcpu: 1}, save: org, want: {quotas: {vcpu: 1}, trusted: false}}
      - {call: update_org, with: {org: $org, memory_bytes: 1024, requests_per_second: 2}, want: {quotas: {vcpu: 1, memory_bytes: 1024}}}
      - {call: get_org, with: {org: acme}, want: {used: {vcpu: 0}}}
      - {call: list_orgs, want: [{id: acme}, {id: default}]}
      - {call: create_key, with: {org: $org, name: ci}, save: key, want: {access: full}}
      - {call: list_keys, with: {org: $org}, want: [{id: $key.id}]}
      - {call: connect, with: {url: $url, api_key: $key.secret}, save: tenant}
      # These are more than its rate allows, which the SDK waits out.
      - {call: get_own_org, on: tenant, want: {id: acme}}
      - {call: get_branch, on: tenant, with: {branch: $br}, error: not_found}
      - {call: spawn, on: tenant, error: quota_exceeded}
      - {call: list_orgs, on: tenant, error: forbidden}
      - {call: backup, on: tenant, error: forbidden}
      - {call: list_hosts, on: tenant, error: forbidden}
      - {call: revoke_key, with: {org: $org, key: $key}}
      - {call: status, on: tenant, error: unauthorized}
      - {call: watch, on: tenant, save: w}
      - {call: subscribe, on: w, with: {branch: $br}}
      - {call: take, on: w, error: unauthorized}
      - {call: close, on: w}
      - {call: remove_org, with: {org: $org}}

  - name: a daemon by itself has no hosts, and no region
    steps:
      - {call: list_hosts, want: []}
      - {call: update_host, with: {host: nobody, draining: true}, error: not_found}
      - {call: update_host, with: {host: nobody, draining: false}, error: not_found}
      - {call: resolve, with: {ref: $br}, want: {commit: {uploaded: null}}}
      - {call: spawn, with: {region: mars}, error: no_host}
      - {call: fork, with: {ref: $br, region: mars}, error: no_host}
      - {call: fork_many, with: {ref: $br, count: 2, region: mars}, error: no_host}
      - {call: spawn, with: {region: not a region}, error: invalid_request}
      # A restore cannot change it.
      - {call: restore, with: {ref: $br, region: mars}, error: invalid_request}

  # A real export is too large to pass through here.
  - name: storage
    steps:
      - {call: update, with: {branch: $br, keep_last: 100, keep_ms: 60000}, want: {keep_last: 100, keep_ms: 60000}}
      - {call: get_storage, want: {stored_bytes: {$not: 0}}}
      - {call: check, with: {read_data: false}, want: {commits: {$not: 0}, damage: []}}
      - {call: export_history, with: {ref: nothing}, error: not_found}
      - {call: import_history, with: {data: {$bytes: no export}, name: copy}, error: invalid_request}
      - {call: rotate_key, want: {older_keys: 1, needs_saving: true}}
      - {call: backup, error: key_not_saved}
      - {call: gc, want: {branches: 5}}

  - name: metadata
    steps:
      - {call: spawn, with: {name: my-questions}, save: q}
      - {call: write_file, with: {branch: $q, path: /q/n, data: {$bytes: "1\n"}, metadata: {my_step: a=b &é, myRun: r}}, save: one, want: {metadata: {my_step: a=b &é, myRun: r}}}
      - {call: run, with: {branch: $q, command: echo 2 >/q/n; echo warm >/dev/shm/m, metadata: {my_step: two, myRun: r}}, save: two}
      - {call: write_file, with: {branch: $q, path: /q/n, data: {$bytes: "3\n"}}, save: three}
      - {call: make_folder, with: {branch: $br, path: /m, metadata: {myRun: r}}, want: {metadata: {myRun: r}}}
      - {call: write_tree, with: {branch: $br, path: /m, data: {$base64: $tree}, metadata: {did: tree}}, want: {metadata: {did: tree}}}
      - {call: move_file, with: {branch: $br, path: /m, to: /n, metadata: {did: move}}, want: {metadata: {did: move}}}
      - {call: remove_file, with: {branch: $br, path: /n, recursive: true, metadata: {did: remove}}, want: {metadata: {did: remove}}}
      - {call: commit, with: {branch: $br, metadata: {did_what: commit}}, want: {kind: manual, metadata: {did_what: commit}}}
      - {call: find_commits, with: {metadata: {myRun: r}}, want: [{id: $one.id}, {id: $two.commit_id}, {branch: $br.id}]}
      - {call: find_commits, with: {metadata: {myRun: r}, ref: $one}, want: [{id: $one.id}]}
      - {call: find_commits, with: {metadata: {myRun: r, my_step: two}}, want: [{id: $two.commit_id}]}
      - {call: find_commits, with: {metadata: {myRun: r}, ref: ""}, error: invalid_request}

  - name: files at a commit
    steps:
      - {call: read_file, with: {branch: {$at: $two}, path: /dev/shm/m}, want: {$bytes: "warm\n"}}
      - {call: list_files, with: {branch: {$at: $one.id}, path: /dev/shm}, want: []}
      - {call: stat_file, with: {branch: {$at: $one}, path: /q/n}, want: {name: n, size: 2}}
      - {call: read_tree, with: {branch: {$at: $one}, path: /q, sparse: true}, save: tree}
      - {call: write_tree, with: {branch: $br, path: /old, data: {$base64: $tree}}}
      - {call: read_file, with: {branch: $br, path: /old/q/n}, want: {$bytes: "1\n"}}
      - {call: read_file, with: {branch: {$at: nobody}, path: /q/n}, error: not_found}

  - name: volumes
    steps:
      - {call: create_volume, with: {name: my.data, source: {$base64: $tree}, keep_owners: true}, save: data, want: {name: my.data, version: 1}}
      - {call: create_volume, with: {name: cache, source: {$bytes: ""}}, want: {versions: [{version: 1}]}}
      - {call: create_volume, with: {name: cache, source: {$bytes: ""}}, error: name_taken}
      - {call: create_volume, with: {name: local, source: $absent}, error: not_found}
      - {call: create_volume, with: {name: local, source: $folder, on_progress: true}, progress: {$has: {$not: 0}}}
      - {call: spawn, with: {volumes: [{name: my.data, path: /data}]}, save: v, want: {volumes: [{name: my.data, path: /data, version: 1}]}}
      - {call: read_file, with: {branch: $v, path: /data/q/n}, want: {$bytes: "1\n"}}
      - {call: write_file, with: {branch: $v, path: /data/q/n, data: {$bytes: "2\n"}}}
      - {call: save_volume, with: {branch: $v, volume: $data}, want: {kind: volume, volumes: [{version: 2}]}}
      - {call: detach_volume, with: {branch: $v, volume: $data}, want: {kind: volume}}
      - {call: attach_volume, with: {branch: $v, volume: my.data, path: /old, version: 1}, want: {volumes: [{path: /old, version: 1}]}}
      - {call: read_file, with: {branch: $v, path: /old/q/n}, want: {$bytes: "1\n"}}
      - {call: save_volume, with: {branch: $v, volume: my.data}, error: volume_changed}
      - {call: save_volume, with: {branch: $v, volume: my.data, force: true}, want: {volumes: [{version: 3}]}}
      - {call: attach_volume, with: {branch: $v, volume: local, path: /local}}
      - {call: read_file, with: {branch: $v, path: /local/note}, want: {$bytes: one}}
      - {call: remove_volume, with: {volume: local}}
      - {call: remove_volume, with: {volume: cache}}
      - {call: list_volumes, want: [{name: my.data, version: 3}]}
      - {call: release, with: {branch: $v}}

  - name: questions
    steps:
      - call: diff
        with: {ref: $two, path: /q}
        want: {from: $one.id, to: $two.commit_id, files: [{path: /q/n, change: changed, after: {size: 2}, patch: {$not: ""}}]}
      - call: diff
        with: {ref: $q, from: $one, path: /dev/shm, stat: true}
        want: {from: $one.id, to: $three.id, files: [{path: /dev/shm/m, change: added}]}
      - {call: resolve, with: {ref: my-questions^~1}, want: {commit: {id: $one.id}}}
      - call: blame
        with: {ref: $two, path: /q/n}
        want: {path: /q/n, items: [{commit: {id: $one.id}, change: added}, {commit: {id: $two.commit_id}, change: changed}]}
      - call: bisect
        with: {ref: $q, check: "test $(cat n) -lt $MY_LIMIT", cwd: /q, env: {MY_LIMIT: "3"}, good: $one}
        want: {verdict: found, first_bad: {id: $three.id}, last_good: {id: $two.commit_id}, probes: {$has: {commit: {id: $three.id}, exit_code: 1}}}
      - call: bisect
        with: {ref: $q, check: [cat, /q/n], good: $one, each: true, allow_network: true}
        want: {verdict: passes, first_bad: null, last_good: {id: $three.id}, probes: [{score: 2, stdout: "2\n"}, {score: 3}]}
      - {call: run, with: {branch: $q, command: [cat, /q/none], trace: true}, save: traced, want: {exit_code: 1}}
      - {call: resolve, with: {ref: $traced}, want: {commit: {traced: true}}}
      - {call: get_trace, with: {ref: $traced}, want: {programs: {$has: {argv: [cat, /q/none]}}, calls: {$has: {name: openat, result: -1, error: ENOENT}}}}

  - name: trials
    steps:
      - call: dry_run
        with: {branch: $q, command: rm -v n, cwd: /q, metadata: {my_try: dry}, allow_network: true}
        save: dry
        want: {stdout: "removed 'n'\n", commit: {exit_code: 0, metadata: {my_try: dry}}, diff: {files: {$has: {path: /q/n, change: removed}}}}
      - {call: get_branch, with: {branch: $dry.commit.branch}, want: {throwaway: true}}
      - {call: run, with: {branch: $q, command: rm -v /q/n && exit 5, rollback_on_failure: true}, save: undone, want: {exit_code: 5, rolled_back: true}}
      - {call: resolve, with: {ref: $undone}, want: {commit: {rolled_back: true}}}
      - {call: get_commits, with: {ref: $q, kind: rollback}, want: [{parent: $undone.commit_id, undoes: 1}]}
      - call: race
        with: {branch: $q, commands: [[sleep, 1d], {command: echo $MY_WORD | tee -a n, env: {MY_WORD: own}}], cwd: /q, env: {MY_WORD: shared}}
        save: race
        want: {winner: 1, trials: [{cancelled: true}, {stdout: "own\n", commit: {exit_code: 0}}]}
      - {call: race, with: {branch: $q, commands: [exit 4]}, want: {winner: null, trials: [{commit: {exit_code: 4}}]}}
      - {call: race, with: {branch: $q, commands: []}, error: invalid_request}
      - {call: get_branch, with: {branch: $q}, want: {head: $race.trials.1.commit.id}}
      - {call: read_file, with: {branch: $q, path: /q/n}, want: {$bytes: "3\nown\n"}}

  - name: builds
    steps:
      - call: build
        with: {folder: $folder, name: built, dockerfile: "FROM default\nARG my_file\nCOPY $my_file /", args: {my_file: note}}
        save: built
        want: {image: {name: built}, cached: 0}
      - {call: read_file, with: {branch: {$at: $built.image.commit}, path: /note}, want: {$bytes: one}}
      - call: build
        with: {folder: $folder, dockerfile: "FROM default\nARG my_file=note\nCOPY $my_file /\nRUN cat /note; exit 3", on_progress: true}
        error: build_failed
        want: {commit: {$not: ""}}
        progress: {$printed: one, $has: {state: failed, line: 4}}
      - {call: build, with: {folder: $absent}, error: not_found}
      - {call: prune_builds, want: {steps: {$not: 0}, mounts: 0}}

  - name: syncs
    steps:
      - {call: sync_to, with: {branch: $br, local: $absent, remote: /synced}, error: not_found}
      - {call: sync_to, with: {branch: $br, local: $folder, remote: /synced, metadata: {my_key: é}}, want: {written: 1, bytes: 3, commit: {metadata: {my_key: é}}}}
      - {call: sync_from, with: {branch: $br, remote: /synced, local: $absent}, want: {written: 1, commit: null}}
      - {call: write_file, with: {branch: $br, path: /other/note, data: {$bytes: two}}}
      - {call: sync_to, with: {branch: $br, local: $absent, remote: /other}, want: {written: 0, conflicts: [{path: note}]}}
      - {call: sync_to, with: {branch: $br, local: $absent, remote: /other, overwrite: [note]}, want: {written: 1, conflicts: []}}
      - {call: read_file, with: {branch: $br, path: /other/note}, want: {$bytes: one}}

  - name: the desktop
    steps:
      - {call: take_screenshot, with: {branch: $q}, error: no_desktop}
      - {call: get_screen, with: {branch: $q}, error: no_desktop}
      - {call: run, with: {branch: $q, command: [python3, -Sc, $display]}, save: started, want: {exit_code: 0}}
      - {call: get_screenshot, with: {ref: $started}, error: not_found}
      - call: take_screenshot
        with: {branch: $q, wait_ms: 0, metadata: {my_step: look}}
        save: looked
        want: {kind: desktop, parent: $started.commit_id, metadata: {my_step: look}, desktop: {action: screenshot, width: 320, height: 200}}
      - {call: get_screenshot, with: {ref: $looked}, save: before, want: {$png: 320x200}}
      - call: click
        with: {branch: $q, at: {x: 0, y: 7}, button: right, clicks: 2, hold: ctrl, wait_ms: 0}
        want: {parent: $looked.id, desktop: {action: click, at: {x: 0, y: 7}, button: right, clicks: 2, hold: ctrl}}
      - {call: move_pointer, with: {branch: $q, at: {x: 9, y: 0}, wait_ms: 0}, want: {desktop: {action: move}}}
      - {call: scroll, with: {branch: $q, dx: -1, dy: 2, wait_ms: 0}, want: {desktop: {at: null, dx: -1, dy: 2}}}
      - {call: type_text, with: {branch: $q, text: "a山\n", wait_ms: 0}, want: {desktop: {text: "a山\n"}}}
      - {call: press_keys, with: {branch: $q, keys: ctrl+b, wait_ms: 0}, want: {desktop: {keys: ctrl+b}}}
      - {call: act, with: {branch: $q, action: click, wait_ms: 0}, want: {desktop: {action: click, at: null}}}
      - {call: click, with: {branch: $q, at: {x: 320, y: 0}}, error: invalid_request}
      - {call: act, with: {branch: $q, action: key, keys: a, dy: 1}, error: invalid_request}
      # Each action was sent twice, and done once.
      - call: read_file
        with: {branch: $q, path: /tmp/display.log}
        want: {$bytes: "move 0,7\nkey ffe3\nbutton 3\nbutton 3\nmove 9,0\nbutton 5\nbutton 5\nbutton 6\nkey 61\nkey 1005c71\nkey ff0d\nkey ffe3\nkey 62\nbutton 1\n"}
      - call: drag
        with: {branch: $q, at: {x: 1, y: 2}, to: {x: 3, y: 4}, button: middle, wait_ms: 0}
        want: {desktop: {action: drag, at: {x: 1, y: 2}, to: {x: 3, y: 4}, button: middle}}
      - {call: get_screenshot, with: {ref: $q}, save: after, want: {$png: 320x200, $not: $before}}
      - {call: get_screen, with: {branch: $q}, want: $after}
      - {call: release, with: {branch: $q}, want: {state: released}}

  - name: the private daemon starts by itself
    steps:
      - {call: status, save: before}
      - {call: stop}
      - {call: connect, with: {home: $home, binary: $binary}, save: local}
      - {call: status, on: local, want: {home: $home, pid: {$not: $before.pid}}}
      - {call: get_branch, on: local, with: {branch: team/main}, want: {id: $br.id}}
      - {call: stop, on: local}
