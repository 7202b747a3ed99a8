using System.Diagnostics;
using System.Net;
using System.Net.Sockets;
using System.Security.Authentication;

namespace TcpKv.Client;

/// <summary>Opens connections to one server, one at a time, with back-off and a fresh DNS look-up for each.</summary>
/// <param name="server">Where to connect.</param>
/// <param name="options">How to connect.</param>
/// <param name="unsentBytes">See <see cref="SocketTuning"/>.</param>
internal sealed class Connector(ServerAddress server, ConnectionOptions options, int? unsentBytes = null)
{
    private readonly SocketTuning _tuning = new(options, unsentBytes);
    private readonly TlsHandshake? _tls = options.Tls is { } tls ? new TlsHandshake(tls, server.Host) : null;
    private volatile int _attemptsWithoutReply;
    private long _lastAttemptTimestamp;

    public bool HasEverReplied { get; private set; }

    /// <summary>Which of the server's addresses took the latest connection.</summary>
    public EndPoint? RemoteEndPoint { get; private set; }

    /// <summary>A question to add to the failure of a connection, if the server has never replied and TLS may be why.</summary>
    public string TlsHint => HasEverReplied ? "" : _tls?.ClientCertificateHint ?? " Does it need TLS?";

    /// <summary>Waits out what is left of the back-off, then makes one attempt.</summary>
    /// <exception cref="TcpKvConnectionException">The attempt failed.</exception>
    public async Task<Stream> ConnectAsync(CancellationToken cancellationToken)
    {
        TimeSpan pause = BackOff(_attemptsWithoutReply) - Stopwatch.GetElapsedTime(_lastAttemptTimestamp);
        if (pause > TimeSpan.Zero)
            await Task.Delay(pause, cancellationToken).ConfigureAwait(false);

        using var attempt = CancellationTokenSource.CreateLinkedTokenSource(cancellationToken);
        attempt.CancelAfter(options.ConnectTimeout);
        NetworkStream? transport = null;
        try
        {
            transport = await OpenAsync(attempt.Token).ConfigureAwait(false);
            return _tls is null ? transport : await _tls.RunAsync(transport, attempt.Token).ConfigureAwait(false);
        }
        catch (OperationCanceledException) when (!cancellationToken.IsCancellationRequested)
        {
            string limit = $"{options.ConnectTimeout.TotalMilliseconds:0} ms";
            throw Failure(transport is null ? $"no answer in {limit}" : $"no TLS handshake in {limit}. Is TLS on for that port?");
        }
        catch (Exception error) when (error is SocketException or ArgumentException or AuthenticationException)
        {
            throw Failure(error.Message, error);
        }
        finally
        {
            _lastAttemptTimestamp = Stopwatch.GetTimestamp();
            _attemptsWithoutReply++;
        }
    }

    /// <summary>
    /// Ends the back-off; call it when the server has replied. A connection alone proves nothing, because a full
    /// server accepts it and closes it at once.
    /// </summary>
    public void ResetBackOff() => (_attemptsWithoutReply, HasEverReplied) = (0, true);

    /// <summary>The pause after so many attempts in a row, shortened at random so that clients don't return in step.</summary>
    internal TimeSpan BackOff(int attempts)
    {
        if (attempts == 0)
            return TimeSpan.Zero;

        double doubledMs = Math.ScaleB(options.MinReconnectDelay.TotalMilliseconds, attempts - 1);
        double cappedMs = Math.Min(doubledMs, options.MaxReconnectDelay.TotalMilliseconds);
        return TimeSpan.FromMilliseconds(cappedMs * (1 - (Random.Shared.NextDouble() / 4)));
    }

    private async Task<NetworkStream> OpenAsync(CancellationToken cancellationToken)
    {
        Socket socket = await Dialer.ConnectAsync(server, options, cancellationToken).ConfigureAwait(false);
        try
        {
            // These come first, because a refused option can mark the socket as not connected.
            RemoteEndPoint = socket.RemoteEndPoint;
            var stream = new NetworkStream(socket, ownsSocket: true);
            if (server.UnixSocketPath is null)
                _tuning.Apply(socket);
            return stream;
        }
        catch
        {
            socket.Dispose();
            throw;
        }
    }

    private TcpKvConnectionException Failure(string cause, Exception? error = null)
    {
        string sentence = cause.EndsWith('?') ? cause : $"{cause.TrimEnd('.')}.";
        return new TcpKvConnectionException(server, $"Can't connect to {server}: {sentence}", error);
    }
}
