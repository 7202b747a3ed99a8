using System.IO.Pipelines;
using System.Text;
using CsCheck;

namespace TcpKv.Engine.Tests.Async;

public sealed class MidStreamTests
{
    private static readonly TimeSpan Second = TimeSpan.FromSeconds(1);
    private static readonly byte[] End = [.. "<<>"u8];

    [Fact]
    public void A_new_framing_reads_what_came_behind_the_frame_that_asked_for_it()
    {
        var connection = new TestConnection(new AsyncLines((frame, session) =>
        {
            session.Framing = session.Framing == Framing.Lines ? Framing.LengthField(lengthBytes: 1) : Framing.Lines;
            return session.WriteFrameAsync(frame.Span);
        }));

        Assert.Equal("\u0001a\n\n\n\u0001b", connection.ReceiveText("a\n\u0002\n\nb\n"));
    }

    [Fact]
    public void A_framing_that_a_timer_sets_sees_the_bytes_that_were_no_frame_before()
    {
        var connection = new TestConnection(new AsyncLines((frame, session) => session.WriteFrameAsync(frame.Span))
        {
            OnStart = session => { session.SetTimer(Second); return default; },
            OnRing = session => { session.Framing = Framing.Delimited(";"u8); return default; },
        });

        Assert.Equal("", connection.ReceiveText("a;b"));
        Assert.Equal("a;", connection.Wait(Second).Text());
    }

    [Fact]
    public void Frames_are_found_after_a_timer_has_copied_what_was_part_of_one()
    {
        var handler = new AsyncLines((frame, session) => session.WriteFrameAsync(frame.Span))
        {
            OnStart = session => { session.SetTimer(Second); return default; },
            OnRing = session => session.CopyToAsync(Stream.Null, 6),
        };
        var connection = new TestConnection(handler);
        connection.ReceiveText("abcdef");
        connection.Wait(Second);

        Assert.Equal("a\nb\n", connection.ReceiveText("a\nb\n"));
    }

    [Fact]
    public void Copies_and_frames_alternate_however_the_stream_is_cut() =>
        Gen.Select(Gen.Select(Gen.String[Gen.Char["a<\n"], 0, 3000], Gen.Bool).Array[1, 8], Gen.Int[1, 5000]).Sample((parts, cut) =>
        {
            var connection = new TestConnection(new AsyncLines(EchoCopyAsync));
            byte[] stream = Encoding.ASCII.GetBytes(string.Concat(parts.Select(
                part => part.Item2 ? $"{part.Item1.Length}\n{part.Item1}" : $"until\n{part.Item1}<<>")));

            byte[] replies = [.. stream.Chunk(cut).SelectMany(chunk => connection.Receive(chunk))];

            Assert.Equal(string.Concat(parts.Select(part => part.Item1 + "\n")), replies.Text());
        }, seed: "0000000000000", iter: 50, threads: 1);

    [Theory, EveryModel]
    public void Large_copies_arrive_whole_before_a_half_close(string model)
    {
        using var server = new ScriptServer(model, listener: new() { MaxFrameBytes = 100 }, createHandler: () => new AsyncLines(async (frame, session) =>
        {
            await Task.CompletedTask.ConfigureAwait(ConfigureAwaitOptions.ForceYielding);
            using var copy = new MemoryStream();
            await CopyAsync(frame, session, copy);
            session.WriteFrame(Encoding.ASCII.GetBytes($"{copy.Length} {copy.ToArray().Count(one => one == '<')}"));
        }));
        Peer peer = server.Connect();
        string data = string.Concat(Enumerable.Repeat("ab<<", 100_000));

        peer.Send($"until\n{data}<<>{data.Length}\n{data}");
        peer.HalfClose();

        Assert.Equal("400000 200000\n400000 200000\n", peer.ReceiveToEnd().Text());
    }

    [Fact]
    public void Reading_pauses_while_the_destination_is_busy_and_that_time_is_not_the_peers()
    {
        var pipe = new Pipe(new PipeOptions(pauseWriterThreshold: 1, resumeWriterThreshold: 1));
        var connection = new TestConnection(new AsyncLines((frame, session) => CopyAsync(frame, session, pipe.Writer.AsStream())));

        connection.ReceiveText("1000\nfirst");
        connection.ReceiveText("second");
        connection.Wait(600 * Second);

        Assert.Equal((false, null), (connection.WantsInput, connection.CloseReason));
    }

    [Fact]
    public void A_copy_may_outlast_the_frame_time_out_only_while_it_moves()
    {
        var connection = new TestConnection(new AsyncLines((frame, session) => CopyAsync(frame, session, Stream.Null)));
        connection.ReceiveText("1000000\n");
        for (int slice = 0; slice < 5; slice++)
        {
            connection.Wait(20 * Second);
            connection.Receive(new byte[64 * 1024]);
        }
        Assert.Null(connection.CloseReason);

        connection.Wait(20 * Second);
        connection.Receive([1]);
        connection.Wait(11 * Second);

        Assert.Equal((CloseReason.FrameTimeout, true, null), (connection.CloseReason, connection.HasEnded, connection.Failure));
    }

    [Fact]
    public void A_peer_that_falls_silent_inside_a_copy_is_idle()
    {
        var connection = new TestConnection(
            new AsyncLines((frame, session) => CopyAsync(frame, session, Stream.Null)), new() { IdleTimeoutSeconds = 5, FrameTimeoutSeconds = 0 });
        connection.ReceiveText("10\nab");

        connection.Wait(6 * Second);

        Assert.Equal((CloseReason.IdleTimeout, true), (connection.CloseReason, connection.HasEnded));
    }

    [Fact]
    public void Nothing_written_after_StartTls_leaves_in_plain_text_for_a_peer_that_has_half_closed()
    {
        var clock = new TestClock();
        var connection = new TestConnection(new AsyncLines(async (_, session) =>
        {
            await Task.Delay(Second, clock);
            session.Write("go"u8);
            ValueTask handshake = session.StartTlsAsync();
            session.Write("secret"u8);
            session.Connection.TrySend("push"u8);
            await handshake;
        }), new() { DeferTls = true }, clock: clock, tls: new());
        connection.ReceiveText("starttls\n");
        connection.ReceiveEnd();

        Assert.Equal(("go", true), (connection.Wait(Second).Text(), connection.HasEnded));
    }

    [Fact]
    public void Data_that_a_failed_destination_left_is_never_read_as_frames()
    {
        var connection = new TestConnection(new AsyncLines(async (frame, session) =>
        {
            try
            {
                await CopyAsync(frame, session, new MemoryStream(new byte[1]));
            }
            catch (NotSupportedException)
            {
                await Assert.ThrowsAnyAsync<OperationCanceledException>(() => session.CopyToAsync(Stream.Null, 1).AsTask());
                session.WriteFrame("full"u8);
            }
        }));

        Assert.Equal("full\n", connection.ReceiveText("100\ndata") + connection.ReceiveText("2\nab"));
        Assert.Equal((CloseReason.HandlerClosed, true), (connection.CloseReason, connection.HasEnded));
    }

    [Theory, EveryModel(Tls = false)]
    public void After_StartTls_everything_is_encrypted_and_nothing_before_it(string model)
    {
        using ScriptServer server = StartTlsServer(model, out _);
        Peer peer = server.Connect();
        Assert.Equal("plain: one", peer.Ask("one"));
        Assert.Equal("go", peer.Ask("starttls"));

        peer.StartTls(TestAuthority.Shared.ClientOptions()).Send("two\n");

        Assert.Equal(["early", "push", "tls: two"], new[] { peer.ReceiveLine(), peer.ReceiveLine(), peer.ReceiveLine() }.Order());
    }

    [Theory, EveryModel(Tls = false)]
    public void Plain_text_behind_StartTls_is_never_handled(string model)
    {
        using ScriptServer server = StartTlsServer(model, out List<string> seen);
        foreach (bool halfCloses in new[] { false, true })
        {
            using Peer peer = server.Connect();
            peer.Send("starttls\ninjected\n" + new string('\n', 5000));
            if (halfCloses) peer.HalfClose();

            Assert.Equal("go\n", peer.ReceiveToEnd().Text());
        }
        Assert.Equal(["starttls", "starttls"], seen);
    }

    [Theory, EveryContender]
    public void A_calls_own_push_before_StartTls_leaves_in_plain_text(string model)
    {
        var port = new ListenerOptions { Tls = new() { Certificate = new(TestAuthority.Shared.Localhost) }, DeferTls = true };
        using var server = new ScriptServer(model, listener: port, createHandler: () => new AsyncLines((_, session) =>
        {
            session.Connection.TrySend("go\n"u8);
            return session.StartTlsAsync();
        }));

        Assert.Equal("go", server.Connect().Ask("starttls"));
    }

    [Theory, EveryContender]
    public void A_peer_that_never_begins_its_Tls_handshake_is_closed_in_order(string model)
    {
        using ScriptServer server = StartTlsServer(model, out _, handshakeSeconds: 0.1);
        Peer peer = server.Connect();
        peer.Send("starttls\n");

        Assert.Equal("go\n", peer.ReceiveToEnd().Text());
    }

    [Fact]
    public void A_large_write_takes_little_memory_and_nothing_lands_inside_it()
    {
        byte[] large = new byte[3 << 20];
        Session? kept = null;
        var connection = new TestConnection(new AsyncLines((_, session) => (kept = session).WriteLargeAsync(large)));
        connection.AllowOutput(0);
        connection.ReceiveText("go\n");

        kept!.Connection.TrySend("push"u8);
        kept.Write("write"u8);
        kept.Close();
        connection.TakeOutput();
        Assert.InRange(connection.Core.Server.BufferedBytes, 1, 512 * 1024);

        Assert.Equal([.. large, .. "writepush"u8], connection.AllowOutput(long.MaxValue));
    }

    [Fact]
    public async Task A_test_can_await_a_handler_that_waits_for_other_threads()
    {
        var connection = new TestConnection(new AsyncLines(async (frame, session) =>
        {
            session.Write("<"u8);
            await Task.Delay(10);
            session.WriteFrame(frame.Span);
        }));

        Assert.Equal("<one\n<two\n", await connection.ReceiveTextAsync("one\ntwo\n"));
    }

    private static async ValueTask CopyAsync(ReadOnlyMemory<byte> command, Session session, Stream destination)
    {
        if (int.TryParse(command.Span, out int count)) await session.CopyToAsync(destination, count);
        else await session.CopyUntilAsync(destination, End, maxBytes: 1 << 20);
    }

    private static async ValueTask EchoCopyAsync(ReadOnlyMemory<byte> command, Session session)
    {
        using var copy = new MemoryStream();
        await CopyAsync(command, session, copy);
        session.WriteFrame(copy.ToArray());
    }

    private static ScriptServer StartTlsServer(string model, out List<string> seen, double? handshakeSeconds = null)
    {
        List<string> lines = seen = [];
        var port = new ListenerOptions
        {
            Tls = new() { Certificate = new(TestAuthority.Shared.Localhost) },
            DeferTls = true,
            HandshakeTimeoutSeconds = handshakeSeconds,
        };
        return new ScriptServer(model, listener: port, createHandler: () => new AsyncLines(async (frame, session) =>
        {
            string line = frame.ToArray().Text();
            lines.Add(line);
            session.WriteFrame(Encoding.ASCII.GetBytes(line == "starttls" ? "go" : $"{(session.Tls is null ? "plain" : "tls")}: {line}"));
            if (line != "starttls") return;

            ValueTask handshake = session.StartTlsAsync();
            session.WriteFrame("early"u8);
            session.Connection.TrySend("push\n"u8);
            await handshake;
        }));
    }
}
