using System.Diagnostics;
using System.Net;
using System.Net.Sockets;

namespace TcpKv.Client;

/// <summary>Opens connections to one server, one at a time, with back-off and a fresh DNS look-up for each.</summary>
internal sealed class Connector(ServerAddress server, ConnectionOptions options)
{
    private const int KeepAliveIdleSeconds = 60;

    private volatile int _fruitlessAttempts;
    private long _lastAttemptTimestamp;

    public bool HasEverReplied { get; private set; }

    /// <summary>Waits out what is left of the back-off, then makes one attempt.</summary>
    /// <exception cref="TcpKvConnectionException">The attempt failed.</exception>
    public async Task<Socket> ConnectAsync(CancellationToken cancellationToken)
    {
        TimeSpan pause = BackOff(_fruitlessAttempts) - Stopwatch.GetElapsedTime(_lastAttemptTimestamp);
        if (pause > TimeSpan.Zero)
            await Task.Delay(pause, cancellationToken).ConfigureAwait(false);

        using var attempt = CancellationTokenSource.CreateLinkedTokenSource(cancellationToken);
        attempt.CancelAfter(options.ConnectTimeout);
        try
        {
            return await OpenAsync(attempt.Token).ConfigureAwait(false);
        }
        catch (OperationCanceledException) when (!cancellationToken.IsCancellationRequested)
        {
            throw new TcpKvConnectionException(server, $"Can't connect to {server}: no answer in {options.ConnectTimeout.TotalMilliseconds:0} ms.");
        }
        catch (Exception error) when (error is SocketException or ArgumentException)
        {
            throw new TcpKvConnectionException(server, $"Can't connect to {server}: {error.Message.TrimEnd('.')}.", error);
        }
        finally
        {
            _lastAttemptTimestamp = Stopwatch.GetTimestamp();
            _fruitlessAttempts++;
        }
    }

    /// <summary>
    /// Ends the back-off; call it when the server has replied. A connection alone proves nothing, because a full
    /// server accepts it and closes it at once.
    /// </summary>
    public void ResetBackOff() => (_fruitlessAttempts, HasEverReplied) = (0, true);

    /// <summary>The pause after so many attempts in a row, shortened at random so that clients don't return in step.</summary>
    internal TimeSpan BackOff(int attempts)
    {
        if (attempts == 0)
            return TimeSpan.Zero;

        double doubledMs = Math.ScaleB(options.MinReconnectDelay.TotalMilliseconds, attempts - 1);
        double cappedMs = Math.Min(doubledMs, options.MaxReconnectDelay.TotalMilliseconds);
        return TimeSpan.FromMilliseconds(cappedMs * (1 - (Random.Shared.NextDouble() / 4)));
    }

    private async Task<Socket> OpenAsync(CancellationToken cancellationToken)
    {
        // A look-up that the system has begun ignores the token.
        IPAddress[] addresses = await options.Resolve(server.Host, cancellationToken).WaitAsync(cancellationToken).ConfigureAwait(false);
        var socket = new Socket(SocketType.Stream, ProtocolType.Tcp) { NoDelay = true };
        try
        {
            await socket.ConnectAsync(addresses, server.Port, cancellationToken).ConfigureAwait(false);

            // Firewalls and overlay networks forget a quiet connection without telling either end.
            socket.SetSocketOption(SocketOptionLevel.Socket, SocketOptionName.KeepAlive, true);
            socket.SetSocketOption(SocketOptionLevel.Tcp, SocketOptionName.TcpKeepAliveTime, KeepAliveIdleSeconds);
            return socket;
        }
        catch
        {
            socket.Dispose();
            throw;
        }
    }
}
