using System.Buffers;
using System.IO.Pipelines;
using Microsoft.AspNetCore.Connections;

namespace TcpKv.AspNetCore.Tests.Transport;

public sealed class OutputTests
{
    [Theory, EveryTransport]
    public void Bytes_leave_at_a_flush_or_at_the_end_and_not_before(string transport)
    {
        using var ends = new BothEnds(transport);
        ends.Output.Write("one"u8);
        Assert.Equal(3, ends.Output.UnflushedBytes);
        Assert.True(ends.Client.IsSilentFor(TimeSpan.FromMilliseconds(20)));

        ends.Output.FlushAsync().Done();
        Assert.Equal("one"u8, ends.Client.Receive(3));

        ends.Output.Write("two"u8);
        ends.Return();
        Assert.Equal("two"u8, ends.Client.ReceiveToEnd());
    }

    [Theory, EveryPairing]
    public void Writes_of_every_size_and_kind_arrive_in_order(string transport)
    {
        byte[] all = Samples.Bytes(3 << 20);
        using TestApp app = new TestApp(transport).Listen(port => port.Run(async connection =>
        {
            (PipeWriter output, var random) = (connection.Transport.Output, new Random(1));
            await connection.Transport.Input.ReadAsync();
            for (ReadOnlyMemory<byte> rest = all, chunk; !rest.IsEmpty; rest = rest[chunk.Length..])
            {
                chunk = rest[..Math.Min(rest.Length, random.Next(1 << random.Next(18)))];
                if (random.Next(3) == 0)
                {
                    await output.WriteAsync(chunk);
                    continue;
                }
                chunk.CopyTo(output.GetMemory(chunk.Length + random.Next(1 << random.Next(17))));
                output.Advance(chunk.Length);
                if (random.Next(2) == 0) await output.FlushAsync();
            }
        })).Start();

        Peer client = app.Connect();
        client.Send("go");
        Assert.True(all.AsSpan().SequenceEqual(client.ReceiveToEnd()));
    }

    [Theory, EveryPairing]
    public void Flush_waits_for_a_client_that_does_not_read_while_input_goes_on(string transport)
    {
        using var ends = new BothEnds(transport);
        Task<FlushResult> flush = ends.FillOutput();
        Assert.False(ends.Client.IsSilentFor(Wait.Limit));

        ends.Client.Send("still talking");
        Assert.Equal("still talking", BothEnds.Text(ends.Read(13)));
        Assert.False(flush.IsCompleted);

        Assert.Equal(BothEnds.FillBytes, ends.CountReceived(limit: BothEnds.FillBytes));
        Assert.False(flush.Done().IsCompleted);
    }

    [Theory, EveryDispatch]
    public void Cancelled_flush_loses_nothing(string transport)
    {
        using var ends = new BothEnds(transport);
        using var cancel = new CancellationTokenSource();
        Task<FlushResult> flush = ends.FillOutput(cancel.Token);
        cancel.Cancel();
        Assert.ThrowsAny<OperationCanceledException>(() => flush.Done());

        flush = ends.Output.WriteAsync(new byte[1 << 20]).AsTask();
        ends.Output.CancelPendingFlush();
        Assert.True(flush.Done().IsCanceled);

        ends.Return();
        Assert.Equal(BothEnds.FillBytes + (1 << 20), ends.CountReceived());
    }

    [Theory, EveryPairing]
    public void Waiting_flush_ends_when_the_client_resets(string transport)
    {
        using var ends = new BothEnds(transport);
        Task<FlushResult> flush = ends.FillOutput();
        ends.Client.Receive(1);
        ends.Client.Reset();

        flush.Done();
        Wait.Until(() => ends.Write("x").IsCompleted, "a flush to say that the client has gone");
    }

    [Theory, EveryTransport]
    public void WriteAsync_from_several_threads_keeps_each_message_whole(string transport)
    {
        using var ends = new BothEnds(transport);
        PipeWriter output = ends.Output;
        Parallel.For(0, 4, thread =>
        {
            for (int count = 0; count < 500; count++) output.WriteAsync(Enumerable.Repeat((byte)thread, 16).ToArray()).Done();
        });

        byte[][] messages = [.. ends.Client.Receive(4 * 500 * 16).Chunk(16)];
        Assert.All(messages, message => Assert.Single(message.Distinct()));
        Assert.All(messages.CountBy(message => message[0]), thread => Assert.Equal(500, thread.Value));
    }

    [Theory, EveryPairing]
    public void Completing_the_output_closes_the_connection_and_ends_a_pending_read(string transport)
    {
        using var ends = new BothEnds(transport);
        Task<ReadResult> pending = ends.Input.ReadAsync().AsTask();
        ends.Write("bye");
        ends.Output.Complete();

        Assert.Equal("bye"u8, ends.Client.ReceiveToEnd());
        Assert.Throws<ConnectionAbortedException>(() => pending.Done());
        Assert.Throws<InvalidOperationException>(() => ends.Output.GetMemory());
        ends.Connection.ConnectionClosed.Done();
    }

    [Theory, EveryTransport]
    public void Completing_the_output_with_an_error_resets_the_connection(string transport)
    {
        using var ends = new BothEnds(transport);
        ends.Output.Complete(new InvalidDataException("broken"));
        Assert.False(ends.Client.WaitUntilClosed());
    }

    [Theory, EveryPairing]
    public void Many_connections_echo_at_once(string transport)
    {
        using TestApp app = new TestApp(transport).Listen(port => port.Run(Samples.EchoAsync)).Start();
        Task.WhenAll(Enumerable.Range(0, 8).Select(seed => Task.Run(() =>
        {
            Peer client = app.Connect();
            for (int round = 0; round < 100; round++)
            {
                client.Send($"{seed} {round}\n");
                Assert.Equal($"{seed} {round}", client.ReceiveLine());
            }
            byte[] stream = Samples.Bytes(2 << 20, seed);
            Task sending = Task.Run(() => client.Send(stream));
            Assert.True(stream.AsSpan().SequenceEqual(client.Receive(stream.Length)));
            sending.Done();
        }))).Done();
    }
}
