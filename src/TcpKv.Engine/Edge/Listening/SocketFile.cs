using System.Net;
using System.Net.Sockets;
using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Edge.Listening;

/// <summary>The file of a Unix socket, which outlives a server that was killed.</summary>
internal sealed class SocketFile(string path)
{
    private const UnixFileMode ReadAndWriteForAll = UnixFileMode.UserRead | UnixFileMode.UserWrite
        | UnixFileMode.GroupRead | UnixFileMode.GroupWrite | UnixFileMode.OtherRead | UnixFileMode.OtherWrite;

    /// <summary>Binds, in place of a dead server's file if there is one. Null for an abstract address, which has no file.</summary>
    /// <exception cref="IOException">The path holds something that must stay.</exception>
    public static SocketFile? Bind(Socket socket, UnixDomainSocketEndPoint endPoint)
    {
        string? path = IsAbstract(endPoint) ? null : Path.GetFullPath(endPoint.ToString());
        if (path is not null) MakeRoom(path, endPoint);
        socket.Bind(new UnownedEndPoint(endPoint));
        return path is null ? null : new SocketFile(path);
    }

    /// <summary>Leaves it to the folder to say who may connect. Connecting takes the right to write, which a umask withholds.</summary>
    public void OpenToAll()
    {
        if (!OperatingSystem.IsWindows()) File.SetUnixFileMode(path, ReadAndWriteForAll);
    }

    public void Delete()
    {
        try
        {
            File.Delete(path);
        }
        catch (Exception error) when (error is IOException or UnauthorizedAccessException)
        {
            // The next server replaces it.
        }
    }

    private static bool IsAbstract(UnixDomainSocketEndPoint endPoint) => endPoint.Serialize()[2] == 0;

    private static void MakeRoom(string path, UnixDomainSocketEndPoint endPoint)
    {
        if (Path.GetDirectoryName(path) is { } folder && !Directory.Exists(folder))
            throw new IOException($"the folder {folder} doesn't exist");
        if (!Path.Exists(path)) return;
        if (!FileKind.IsSocket(path)) throw new IOException("something other than a socket is at that path");

        // It doesn't block, so a live server with a full queue answers at once too.
        using var probe = new Socket(AddressFamily.Unix, SocketType.Stream, ProtocolType.Unspecified) { Blocking = false };
        try
        {
            // Windows reports a refusal only to a call that waits.
            probe.Blocking = OperatingSystem.IsWindows();
            probe.Connect(endPoint);
        }
        catch (SocketException error) when (error.SocketErrorCode == SocketError.ConnectionRefused)
        {
            File.Delete(path);
            return;
        }
        catch (SocketException error) when (error.SocketErrorCode == SocketError.WouldBlock)
        {
            // Somebody listens.
        }
        throw new IOException("another server is listening there");
    }

    /// <summary>
    /// A socket that is bound to a plain <see cref="UnixDomainSocketEndPoint"/> deletes the path when it is disposed.
    /// That is after the drain, when the path may belong to the next server.
    /// </summary>
    private sealed class UnownedEndPoint(UnixDomainSocketEndPoint inner) : EndPoint
    {
        public override AddressFamily AddressFamily => AddressFamily.Unix;

        public override SocketAddress Serialize() => inner.Serialize();

        public override EndPoint Create(SocketAddress socketAddress) => inner.Create(socketAddress);

        public override string ToString() => inner.ToString();
    }
}
