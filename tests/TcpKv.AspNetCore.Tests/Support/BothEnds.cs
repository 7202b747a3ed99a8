using System.Buffers;
using System.IO.Pipelines;
using System.Net;
using System.Text;
using Microsoft.AspNetCore.Connections;

namespace TcpKv.AspNetCore.Tests.Support;

/// <summary>One connection, of which the test plays both the client and the application.</summary>
internal sealed class BothEnds : IDisposable
{
    public const int FillBytes = 24 << 20;

    private static readonly byte[] Filling = new byte[FillBytes];

    private readonly TaskCompletionSource<ConnectionContext> _accepted = new(TaskCreationOptions.RunContinuationsAsynchronously);
    private readonly TaskCompletionSource _returned = new(TaskCreationOptions.RunContinuationsAsynchronously);

    public BothEnds(string transport, params string[] settings) : this(new TestApp(transport, settings)) { }

    public BothEnds(TestApp app, EndPoint? endPoint = null)
    {
        App = app.Listen(port => port.Run(HoldAsync), endPoint).Start();
        Client = App.Connect();
    }

    public TestApp App { get; }

    public Peer Client { get; }

    public ConnectionContext Connection => _accepted.Task.Done();

    public PipeReader Input => Connection.Transport.Input;

    public PipeWriter Output => Connection.Transport.Output;

    public static string Text(ReadResult read) => Encoding.UTF8.GetString(read.Buffer.ToArray());

    /// <summary>Reads until the buffer has this many bytes, and leaves that read open.</summary>
    public ReadResult Read(int length) => Input.ReadAtLeastAsync(length).Done();

    public FlushResult Write(string text) => Output.WriteAsync(Encoding.UTF8.GetBytes(text)).Done();

    /// <summary>Writes more than the sockets can hold, so that the flush waits for as long as the client doesn't read.</summary>
    public Task<FlushResult> FillOutput(CancellationToken token = default) => Output.WriteAsync(Filling, token).AsTask();

    /// <summary>Drops the client's input up to an orderly end, or up to a limit, and returns its length.</summary>
    public long CountReceived(long limit = long.MaxValue)
    {
        byte[] buffer = new byte[64 << 10];
        long count = 0;
        while (count < limit && Client.ReceiveSome(buffer) is > 0 and var received) count += received;
        return count;
    }

    /// <summary>Ends the application's handler.</summary>
    public void Return() => _returned.TrySetResult();

    public void Dispose()
    {
        Return();
        App.Dispose();
    }

    private Task HoldAsync(ConnectionContext connection)
    {
        _accepted.TrySetResult(connection);
        return _returned.Task;
    }
}
