using System.Buffers;
using System.IO.Pipelines;
using System.Net;
using System.Text;
using Microsoft.AspNetCore.Connections;

namespace TcpKv.AspNetCore.Tests.Support;

/// <summary>One connection, of which the test plays both the client and the application.</summary>
internal sealed class BothEnds : IDisposable
{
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

    /// <summary>Writes zeros to a client that doesn't read, and returns the first flush that stays pending.</summary>
    public Task<FlushResult> FillOutput(out long written, CancellationToken token = default)
    {
        byte[] piece = new byte[256 << 10];
        for (written = piece.Length; written < 200 << 20; written += piece.Length)
        {
            Task<FlushResult> flush = Output.WriteAsync(piece, token).AsTask();
            if (Task.WaitAny([flush], 100, CancellationToken.None) < 0 && written >= 1 << 20 && IsStuck(flush)) return flush;
            flush.Done();
        }
        throw new InvalidOperationException("No flush ever waited.");
    }

    /// <summary>Ends the application's handler.</summary>
    public void Return() => _returned.TrySetResult();

    public void Dispose()
    {
        Return();
        App.Dispose();
    }

    // On a busy machine a flush may only be slow. It is stuck once the client's buffer has stopped filling.
    private bool IsStuck(Task flush)
    {
        for (int before = -1, now; (now = Client.Socket.Available) != before || now == 0; before = now)
        {
            if (Task.WaitAny([flush], 150) == 0) return false;
        }
        return true;
    }

    private Task HoldAsync(ConnectionContext connection)
    {
        _accepted.TrySetResult(connection);
        return _returned.Task;
    }
}
