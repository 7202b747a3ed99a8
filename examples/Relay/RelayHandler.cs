using System.Net;
using System.Net.Sockets;
using Microsoft.Extensions.Logging;
using TcpKv.Engine;

namespace Relay;

/// <summary>One client, and its own connection to the upstream server. Each direction goes as fast as its receiver reads.</summary>
internal sealed partial class RelayHandler(EndPoint address, ILogger<RelayHandler> logger) : AsyncFrameHandler(Framing.None), IDisposable
{
    private static readonly TimeSpan ConnectTimeout = TimeSpan.FromSeconds(5);

    private readonly Socket _upstream = new(SocketType.Stream, ProtocolType.Tcp) { NoDelay = true };
    private Task _download = Task.CompletedTask;

    public void Dispose() => _upstream.Dispose();

    protected override async ValueTask OnConnectAsync(Session session)
    {
        // A relay can't tell where an exchange ends, so a stopping server waits for the client as long as it may.
        session.IsInConversation = true;
        try
        {
            await _upstream.ConnectAsync(address, session.Closed).AsTask().WaitAsync(ConnectTimeout);
            _download = DownloadAsync(session);
        }
        catch (Exception error) when (error is SocketException or TimeoutException)
        {
            LogUpstreamDown(logger, address, error.Message);
            session.Close();
        }
    }

    // The engine reads no more from the client until this call has ended.
    protected override async ValueTask OnFrameAsync(ReadOnlyMemory<byte> frame, Session session)
    {
        try
        {
            while (!frame.IsEmpty) frame = frame[await _upstream.SendAsync(frame, session.Closed)..];
        }
        catch (SocketException)
        {
            // The upstream server has gone, but what it said first may explain why.
            await _download;
            session.Close();
        }
    }

    protected override async ValueTask OnFinishAsync(Session session)
    {
        if (session.CloseReason == CloseReason.PeerClosed)
        {
            if (_upstream.Connected) _upstream.Shutdown(SocketShutdown.Send);
            await _download;
        }

        // A time-out or a stop has cut the download short. An orderly close would tell the client that it has had it all.
        if (!_download.IsCompleted) session.Abort();
    }

    protected override async ValueTask OnCloseAsync(CloseReason reason, Session session)
    {
        // A reset tells the upstream server that what it has received may not be all.
        if (reason != CloseReason.PeerClosed) _upstream.Close(timeout: 0);
        await _download.ConfigureAwait(ConfigureAwaitOptions.ContinueOnCapturedContext | ConfigureAwaitOptions.SuppressThrowing);
    }

    [LoggerMessage(LogLevel.Warning, "Can't reach {Address}: {Cause}")]
    private static partial void LogUpstreamDown(ILogger logger, EndPoint address, string cause);

    private async Task DownloadAsync(Session session)
    {
        try
        {
            using var stream = new NetworkStream(_upstream);
            await session.CopyFromAsync(stream);
            session.EndOutput();
        }
        catch (IOException)
        {
            session.Abort();
        }
    }
}
