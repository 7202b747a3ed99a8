using System.Buffers;
using System.IO.Pipelines;
using System.Net.Sockets;
using Microsoft.AspNetCore.Connections;
using Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets;
using Microsoft.Extensions.DependencyInjection;
using static TcpKv.AspNetCore.Tests.Support.BothEnds;

namespace TcpKv.AspNetCore.Tests.Transport;

public sealed class InputTests
{
    [Theory, EveryTransport]
    public void Buffer_stays_valid_while_more_arrives_here_and_on_other_connections(string transport)
    {
        using var ends = new BothEnds(transport);
        ends.Client.Send("first");
        ReadResult held = ends.Read(5);

        byte[] more = Samples.Bytes(200_000);
        ends.App.Connect().Send(Samples.Bytes(50_000, seed: 2));
        ends.Client.Send(more);
        ends.Write("ping");
        ends.Client.Receive(4);

        Assert.Equal("first", Text(held));
        ends.Input.AdvanceTo(held.Buffer.End);
        Assert.Equal(more, ends.Read(more.Length).Buffer.ToArray());
    }

    [Theory, EveryDispatch]
    public void Unexamined_bytes_come_again_at_once_and_examined_ones_wait_for_more(string transport)
    {
        using var ends = new BothEnds(transport);
        ends.Client.Send("abcdef");
        ReadResult read = ends.Read(6);
        ends.Input.AdvanceTo(read.Buffer.GetPosition(2), read.Buffer.GetPosition(5));

        Assert.True(ends.Input.TryRead(out read));
        Assert.Equal("cdef", Text(read));
        ends.Input.AdvanceTo(read.Buffer.GetPosition(1), read.Buffer.End);
        Assert.False(ends.Input.TryRead(out _));

        Task<ReadResult> pending = ends.Input.ReadAsync().AsTask();
        Assert.False(pending.IsCompleted);
        ends.Client.Send("g");
        Assert.Equal("defg", Text(pending.Done()));
    }

    [Theory, EveryDispatch]
    public void CancelPendingRead_ends_this_read_or_the_next_and_loses_nothing(string transport)
    {
        using var ends = new BothEnds(transport);
        Task<ReadResult> pending = ends.Input.ReadAsync().AsTask();
        ends.Input.CancelPendingRead();
        Assert.True(pending.Done().IsCanceled);

        ends.Input.CancelPendingRead();
        ReadResult read = ends.Input.ReadAsync().Done();
        Assert.True(read.IsCanceled);
        ends.Input.AdvanceTo(read.Buffer.End);

        ends.Client.Send("x");
        read = ends.Input.ReadAsync().Done();
        Assert.Equal(("x", false), (Text(read), read.IsCanceled));
    }

    [Theory, EveryDispatch]
    public void Token_cancels_its_own_read_and_no_later_one(string transport)
    {
        using var ends = new BothEnds(transport);
        using CancellationTokenSource first = new(), second = new();
        Task<ReadResult> pending = ends.Input.ReadAsync(first.Token).AsTask();
        first.Cancel();
        Assert.Equal(first.Token, Assert.ThrowsAny<OperationCanceledException>(() => pending.Done()).CancellationToken);
        Assert.ThrowsAny<OperationCanceledException>(() => ends.Input.ReadAsync(first.Token).Done());

        pending = ends.Input.ReadAsync(second.Token).AsTask();
        ends.Client.Send("a");
        ends.Input.AdvanceTo(pending.Done().Buffer.End);
        pending = ends.Input.ReadAsync().AsTask();
        second.Cancel();
        ends.Client.Send("b");
        Assert.Equal("b", Text(pending.Done()));
    }

    [Theory, EveryDispatch]
    public void Misuse_throws_and_leaves_the_server_whole(string transport)
    {
        using var ends = new BothEnds(transport);
        ends.Client.Send("abc");
        ReadResult read = ends.Read(3);

        Assert.Throws<InvalidOperationException>(() => ends.Input.ReadAsync().Done());
        Assert.Throws<InvalidOperationException>(() => ends.Input.AdvanceTo(read.Buffer.End, read.Buffer.Start));
        ends.Input.Complete();
        Assert.Throws<InvalidOperationException>(() => ends.Input.ReadAsync().Done());

        ends.Write("still here");
        Assert.Equal("still here"u8, ends.Client.Receive(10));
    }

    [Theory, EveryTransport]
    public void Client_is_paused_while_the_application_does_not_read_and_loses_nothing(string transport)
    {
        using var ends = new BothEnds(transport);
        byte[] pattern = Samples.Bytes(1 << 16);
        long sent = 0;
        ends.Client.Socket.Blocking = false;
        while (ends.Client.Socket.Poll(TimeSpan.FromMilliseconds(150), SelectMode.SelectWrite))
        {
            sent += ends.Client.Socket.Send(pattern.AsSpan((int)(sent % pattern.Length)), SocketFlags.None, out _);
            Assert.True(sent < 64 << 20, "The client was never paused.");
        }
        ends.Client.HalfClose();

        using var received = new MemoryStream();
        ends.Input.CopyToAsync(received).Done();
        Assert.Equal(sent, received.Length);
        Assert.All(received.ToArray().Chunk(pattern.Length), chunk => Assert.True(pattern.AsSpan().StartsWith(chunk)));
    }

    [Theory, EveryTransport]
    public void Message_larger_than_the_read_limit_can_be_gathered(string transport)
    {
        var app = new TestApp(transport);
        app.Builder.Services.Configure<SocketTransportOptions>(sockets => sockets.MaxReadBufferSize = 10_000);
        using var ends = new BothEnds(app);
        byte[] message = Samples.Bytes(2 << 20);
        Task sending = Task.Run(() => ends.Client.Send(message));

        ReadResult read;
        while ((read = ends.Input.ReadAsync().Done()).Buffer.Length < message.Length / 2) ends.Input.AdvanceTo(read.Buffer.Start, read.Buffer.End);
        ends.Input.AdvanceTo(read.Buffer.Start);

        Assert.True(message.AsSpan().SequenceEqual(ends.Read(message.Length).Buffer.ToArray()));
        sending.Done();
    }

    [Theory, EveryPairing]
    public void Half_close_completes_the_input_and_fires_ConnectionClosed_but_replies_still_go(string transport)
    {
        using var ends = new BothEnds(transport);
        CancellationToken closed = ends.Connection.ConnectionClosed;
        ends.Client.Send("last");
        ends.Client.HalfClose();
        closed.Done();

        ReadResult read = ends.Input.ReadAsync().Done();
        Assert.Equal(("last", true), (Text(read), read.IsCompleted));
        Assert.False(ends.Write("reply").IsCompleted);
        ends.Return();
        Assert.Equal("reply"u8, ends.Client.ReceiveToEnd());
    }

    [Theory, EveryPairing]
    public void Reset_makes_the_read_throw_and_fires_ConnectionClosed(string transport)
    {
        using var ends = new BothEnds(transport);
        Task<ReadResult> pending = ends.Input.ReadAsync().AsTask();
        ends.Client.Reset();

        Assert.Throws<ConnectionResetException>(() => pending.Done());
        ends.Connection.ConnectionClosed.Done();
        Wait.Until(() => ends.Write("x").IsCompleted, "a flush to say that the client has gone");
        Assert.Empty(ends.App.Log.Errors);
    }
}
