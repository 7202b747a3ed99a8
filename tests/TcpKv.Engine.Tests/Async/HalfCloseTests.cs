using System.IO.Pipelines;

namespace TcpKv.Engine.Tests.Async;

public sealed class HalfCloseTests
{
    [SkippableTheory, EveryModel]
    public async Task The_peer_reads_a_copy_to_its_end_and_can_still_send(string model)
    {
        SkipUnlessItCanHalfClose(model);
        byte[] data = new byte[1 << 20];
        new Random(1).NextBytes(data);
        int lines = 0;
        var handler = new AsyncLines((_, _) => { lines++; return default; })
        {
            OnStart = async session =>
            {
                await session.CopyFromAsync(new MemoryStream(data));
                session.EndOutput();
            },
        };
        using var server = new ScriptServer(model, createHandler: () => handler);
        Peer peer = server.Connect();

        Assert.Equal(data, peer.ReceiveToEnd());
        peer.Send("one\ntwo\n");
        peer.HalfClose();

        Assert.Equal(CloseReason.PeerClosed, await handler.Closed.Task.WaitAsync(Wait.Limit));
        Assert.Equal(2, lines);
    }

    [SkippableTheory, EveryModel(Variants = false)]
    public void The_end_follows_a_short_reply_at_once(string model)
    {
        SkipUnlessItCanHalfClose(model);
        // With no time-out, no later run can send a FIN that was forgotten.
        using var server = new ScriptServer(model, options => options.SendTimeoutSeconds = 0, createHandler: () => new AsyncLines((line, session) =>
        {
            session.WriteFrame(line.Span);
            session.EndOutput();
            return default;
        }));
        Peer peer = server.Connect();

        peer.Send("last\n");

        Assert.Equal("last\n", peer.ReceiveToEnd().Text());
    }

    [Fact]
    public void An_end_that_is_asked_for_during_a_handshake_comes_after_it()
    {
        var listener = new ListenerOptions { DeferTls = true, Tls = new() { Certificate = new(TestAuthority.Shared.Localhost) } };
        using var server = new ScriptServer(nameof(IoModel.Auto), listener: listener, createHandler: () => new AsyncLines((line, session) =>
        {
            session.WriteFrame(line.Span);
            ValueTask handshake = session.StartTlsAsync();
            session.WriteFrame("secret"u8);
            session.EndOutput();
            return handshake;
        }));
        Peer peer = server.Connect();

        Assert.Equal("starttls", peer.Ask("starttls"));

        Assert.Equal("secret\n", peer.StartTls(TestAuthority.Shared.ClientOptions()).ReceiveToEnd().Text());
    }

    [SkippableTheory, EveryContender]
    public async Task Input_that_waits_behind_a_slow_call_survives_both_ends_closing(string model)
    {
        SkipUnlessItCanHalfClose(model);
        int lines = 0;
        var handler = new AsyncLines(async (_, session) =>
        {
            session.EndOutput();

            // Long enough for the engine to ask the kernel about a peer that it isn't reading.
            if (lines++ == 0) await Task.Delay(TimeSpan.FromTicks(Engine.Core.PeerWatch.WhileNotReadingTicks * 3 / 2));
        });
        using var server = new ScriptServer(model, createHandler: () => handler);
        Peer peer = server.Connect();

        peer.Send("one\ntwo\n");
        Assert.Empty(peer.ReceiveToEnd());
        peer.Send("three\n");
        peer.HalfClose();

        Assert.Equal(CloseReason.PeerClosed, await handler.Closed.Task.WaitAsync(Wait.Limit));
        Assert.Equal(3, lines);
    }

    [Fact]
    public void An_abort_at_the_end_of_the_last_call_is_a_reset()
    {
        var failed = new TaskCompletionSource();
        var connection = new TestConnection(new AsyncLines(async (_, session) =>
        {
            await failed.Task;
            session.Abort();
        }));
        connection.ReceiveText("go\n");
        connection.ReceiveEnd();

        failed.SetResult();
        connection.TakeOutput();

        Assert.True(connection.WasReset);
    }

    [Fact]
    public void A_later_push_is_refused_and_a_later_write_fails()
    {
        var connection = new TestConnection(new AsyncLines((_, session) =>
        {
            session.Connection.TrySend("early"u8);
            session.EndOutput();
            Assert.False(session.Connection.TrySend("late"u8));
            session.Write("late"u8);
            return default;
        }));

        Assert.Equal("early", connection.ReceiveText("go\n"));
        Assert.IsType<InvalidOperationException>(connection.Failure);
    }

    [SkippableTheory, EveryModel(Tls = false)]
    public void Input_is_handled_while_a_copy_fills_the_socket_in_small_parts(string model)
    {
        SkipUnlessItCanHalfClose(model);
        var source = new Pipe(new(readerScheduler: PipeScheduler.Inline, pauseWriterThreshold: 0, useSynchronizationContext: false));
        using var handled = new SemaphoreSlim(0);
        Task? copy = null;
        using var server = new ScriptServer(model, options => options.SendTimeoutSeconds = 0, createHandler: () => new AsyncLines(async (_, session) =>
        {
            copy ??= session.CopyFromAsync(source.Reader.AsStream());
            await source.Writer.WriteAsync(new byte[24 * 1024]);
            handled.Release();
        }));
        Peer peer = server.Connect();
        peer.Socket.ReceiveBufferSize = 64 * 1024;

        // That is more than the sockets' buffers can hold.
        for (int part = 0; part < 300; part++)
        {
            peer.Send("more\n");
            Assert.True(handled.Wait(Wait.Limit));
        }
    }

    [Fact]
    public void A_copy_to_a_peer_that_does_not_read_stops_and_leaves_the_input_open()
    {
        using var source = new MemoryStream(new byte[1 << 20]);
        var connection = new TestConnection(new AsyncLines((line, session) =>
        {
            _ = session.CopyFromAsync(source);
            return default;
        }));
        connection.AllowOutput(0);

        connection.ReceiveText("go\n");

        Assert.InRange(source.Position, 1, 128 * 1024);
        Assert.True(connection.WantsInput);
        Assert.Equal(1 << 20, connection.AllowOutput(long.MaxValue).Length);
    }

    private static void SkipUnlessItCanHalfClose(string model) =>
        Skip.If(model == Contenders.Kestrel && !OperatingSystem.IsLinux(), "The baseline can close one direction alone only on Linux.");
}
