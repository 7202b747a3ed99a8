using System.Collections.Concurrent;

namespace TcpKv.Engine.Tests.Async;

/// <summary>An async handler that blocks on a task, as a library with only synchronous methods makes it do.</summary>
public sealed class BlockingWaitTests
{
    private static readonly Dictionary<string, Action> Waits = new()
    {
        ["Wait"] = () => WorkAsync().Wait(),
        ["WaitWithTimeout"] = () => Assert.True(WorkAsync().Wait(Wait.Limit)),
        ["GetResult"] = () => WorkAsync().GetAwaiter().GetResult(),
        ["WaitAll"] = () => Task.WaitAll(WorkAsync(), WorkAsync()),
        ["WaitAny"] = () => Task.WaitAny(WorkAsync(), WorkAsync()),
        ["Nested"] = () => WorkAsync(() => WorkAsync(() => WorkAsync().Wait()).Wait()).Wait(),
        ["Semaphore"] = () =>
        {
            using var semaphore = new SemaphoreSlim(0);
            _ = WorkAsync(() => semaphore.Release());
            semaphore.Wait();
        },
        ["Handles"] = () =>
        {
            using ManualResetEvent first = new(false), second = new(false);
            _ = WorkAsync(() => first.Set());
            _ = WorkAsync(() => second.Set());
            WaitHandle.WaitAll([first, second]);
        },
        ["Queue"] = () =>
        {
            using var queue = new BlockingCollection<int>();
            _ = WorkAsync(() => queue.Add(1));
            queue.Take();
        },
        ["TimesOut"] = () => Assert.False(new TaskCompletionSource().Task.Wait(30)),
    };

    [Theory, EveryModel(Variants = false, Tls = false)]
    public void Every_way_of_waiting_finishes_before_and_after_an_await(string model)
    {
        using var server = new ScriptServer(model, createHandler: () => new AsyncLines(WaitAsAskedAsync));
        Peer peer = server.Connect();

        foreach (string way in Waits.Keys) Assert.Equal(way, peer.Ask(way));
    }

    [Fact]
    public void Every_way_of_waiting_finishes_under_a_test_connection()
    {
        var connection = new TestConnection(new AsyncLines(WaitAsAskedAsync));

        foreach (string way in Waits.Keys) Assert.Equal(way + "\n", connection.ReceiveText(way + "\n"));
    }

    [Theory, EveryModel(Variants = false, Tls = false)]
    public void A_wait_finishes_in_every_callback(string model)
    {
        var handler = new WaitsEverywhere();
        using var server = new ScriptServer(model, createHandler: () => handler);
        Peer peer = server.Connect();

        Assert.Equal(["connect", "frame", "timer"], [peer.Ask("go"), peer.ReceiveLine(), peer.ReceiveLine()]);
        peer.HalfClose();

        Assert.Equal("finish\n", peer.ReceiveToEnd().Text());
        Wait.Until(() => handler.IsDisposed, "the handler to end");
    }

    [Theory, EveryModel(Clients = 2, Variants = false, Tls = false)]
    public void A_wait_for_a_task_that_another_connection_began_finishes(string model)
    {
        foreach (bool isAsync in new[] { true, false })
        {
            var go = new TaskCompletionSource();
            Task? shared = null;
            async Task LoadAsync() => await go.Task;
            void Use()
            {
                go.SetResult();
                shared!.Wait();
            }
            var handlers = new ConcurrentQueue<FrameHandler>(
            [
                new AsyncLines((line, session) =>
                {
                    shared = LoadAsync();
                    return session.WriteFrameAsync(line.Span);
                }),
                isAsync
                    ? new AsyncLines((line, session) => { Use(); return session.WriteFrameAsync(line.Span); })
                    : new Lines((string _, ref Outbox outbox) => { Use(); outbox.Write("use\n"u8); }),
            ]);
            using var server = new ScriptServer(model, options => options.Loops = 1, createHandler: () => handlers.TryDequeue(out var next) ? next : null!);

            Assert.Equal("load", server.Connect().Ask("load"));
            Assert.Equal("use", server.Connect().Ask("use"));
        }
    }

    [Theory, EveryContender]
    public async Task A_wait_finishes_although_an_async_void_method_fails_meanwhile(string model)
    {
        static async void Fail() => await Task.FromException(new FormatException());
        var handler = new AsyncLines((_, _) =>
        {
            Fail();
            WorkAsync().Wait(Wait.Limit * 2);
            return default;
        });
        using var server = new ScriptServer(model, createHandler: () => handler);

        using (Peer peer = server.Connect())
        {
            peer.Send("go\n");
            Assert.Empty(peer.ReceiveToEnd());
        }
        Assert.Equal(CloseReason.HandlerFailed, await handler.Closed.Task.WaitAsync(Wait.Limit));
    }

    [Fact]
    public void A_wait_that_lasts_is_named_in_a_warning()
    {
        var warned = new TaskCompletionSource();
        async Task AwaitWarningAsync() => await warned.Task;
        using var server = new ScriptServer(nameof(IoModel.Auto), createHandler: () => new AsyncLines((line, session) =>
        {
            AwaitWarningAsync().Wait();
            return session.WriteFrameAsync(line.Span);
        }));
        Peer peer = server.Connect();

        peer.Send("wait\n");
        Wait.Until(() => server.Log.Count($"{nameof(AsyncLines)} has blocked") == 1, "the warning");
        warned.SetResult();

        Assert.Equal("wait", peer.ReceiveLine());
    }

    [Theory, EveryModel(Variants = false, Tls = false)]
    public void Code_never_runs_on_two_threads_at_once_and_its_writes_keep_their_order(string model)
    {
        int inside = 0, overlaps = 0, count = 0;
        void Step(Session session)
        {
            if (Interlocked.Increment(ref inside) != 1) Interlocked.Increment(ref overlaps);
            Thread.SpinWait(500);
            session.WriteFrame(System.Text.Encoding.ASCII.GetBytes($"{count++}"));
            Interlocked.Decrement(ref inside);
        }
        async Task RepeatAsync(Session session, Action wait)
        {
            for (int turn = 0; turn < 20; turn++)
            {
                await Task.Yield();
                Step(session);
                wait();
                Step(session);
            }
        }
        using var server = new ScriptServer(model, createHandler: () => new AsyncLines(async (_, session) => await Task.WhenAll(
            RepeatAsync(session, () => RepeatAsync(session, () => { }).Wait()), RepeatAsync(session, () => WorkAsync().Wait(1)))));
        Peer peer = server.Connect();

        peer.Send("go\n");
        peer.HalfClose();

        Assert.Equal(string.Concat(Enumerable.Range(0, 880).Select(number => $"{number}\n")), peer.ReceiveToEnd().Text());
        Assert.Equal(0, overlaps);
    }

    [Fact]
    public void No_continuation_runs_while_the_handler_only_waits_for_a_lock()
    {
        object monitor = new();
        var gate = new Lock();
        using var readerWriter = new ReaderWriterLockSlim();
        (Action Enter, Action Exit)[] locks =
            [(() => Monitor.Enter(monitor), () => Monitor.Exit(monitor)), (gate.Enter, gate.Exit), (readerWriter.EnterWriteLock, readerWriter.ExitWriteLock)];
        foreach ((Action enter, Action exit) in locks)
        {
            var connection = new TestConnection(new AsyncLines(async (_, session) =>
            {
                bool isHeld = false;
                Thread waiter = Thread.CurrentThread;
                new Thread(() =>
                {
                    enter();
                    Volatile.Write(ref isHeld, true);
                    SpinWait.SpinUntil(() => waiter.ThreadState.HasFlag(ThreadState.WaitSleepJoin));
                    Thread.Sleep(50);
                    exit();
                }).UnsafeStart();
                while (!Volatile.Read(ref isHeld)) Thread.Yield();

                Task later = WorkAsync(() => session.Write("later"u8));
                enter();
                exit();
                session.Write("locked "u8);
                await later;
            }));

            Assert.Equal("locked later", connection.ReceiveText("go\n"));
        }
    }

    [Fact]
    public void A_wait_for_the_test_clock_takes_real_time()
    {
        var clock = new TestClock();
        async Task NapAsync() => await Task.Delay(TimeSpan.FromMilliseconds(30), clock);
        var connection = new TestConnection(new AsyncLines((line, session) =>
        {
            NapAsync().Wait();
            return session.WriteFrameAsync(line.Span);
        }), clock: clock);

        Assert.Equal("nap\n", connection.ReceiveText("nap\n"));
        Assert.Equal(TimeSpan.FromMilliseconds(30), clock.GetElapsedTime(0));
    }

    [Fact]
    public void A_wait_for_the_sessions_own_writes_finishes()
    {
        static async Task WriteAsync(Session session)
        {
            for (int part = 0; part < 16; part++) await session.WriteAsync(new byte[64 * 1024]);
        }
        var connection = new TestConnection(new AsyncLines((_, session) =>
        {
            WriteAsync(session).Wait();
            Task.Run(() => WriteAsync(session)).Wait();
            return default;
        }));

        Assert.Equal(2 << 20, connection.Receive("go\n"u8).Length);
    }

    [Fact]
    public void A_wait_for_input_which_only_the_blocked_thread_could_read_fails_and_says_why()
    {
        var connection = new TestConnection(new AsyncLines((_, session) =>
        {
            session.CopyToAsync(Stream.Null, 10).AsTask().Wait();
            return default;
        }));

        connection.ReceiveText("copy\n");

        Assert.Equal(CloseReason.HandlerFailed, connection.CloseReason);
        Assert.EndsWith("Await the task.", connection.Failure?.Message);
    }

    private static async ValueTask WaitAsAskedAsync(ReadOnlyMemory<byte> line, Session session)
    {
        Action wait = Waits[line.ToArray().Text()];
        wait();
        await Task.Yield();
        wait();
        session.WriteFrame(line.Span);
    }

    private static async Task WorkAsync(Action? then = null)
    {
        await Task.Yield();
        await Task.Yield();
        then?.Invoke();
    }

    private sealed class WaitsEverywhere() : AsyncFrameHandler(Framing.Lines), IDisposable
    {
        public bool IsDisposed { get; private set; }

        public void Dispose()
        {
            WorkAsync().Wait();
            IsDisposed = true;
        }

        protected override ValueTask OnConnectAsync(Session session) => Say("connect", session);

        protected override ValueTask OnFrameAsync(ReadOnlyMemory<byte> frame, Session session)
        {
            session.SetTimer(TimeSpan.Zero);
            return Say("frame", session);
        }

        protected override ValueTask OnTimerAsync(Session session) => Say("timer", session);

        protected override ValueTask OnFinishAsync(Session session) => Say("finish", session);

        protected override ValueTask OnCloseAsync(CloseReason reason, Session session) => Say("close", session);

        private static ValueTask Say(string word, Session session)
        {
            WorkAsync(() => session.WriteFrame(System.Text.Encoding.ASCII.GetBytes(word))).Wait();
            return default;
        }
    }
}
