using System.Globalization;
using System.Net.Sockets;
using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Edge.Listening;

/// <summary>The sockets that systemd, or a program that follows it, has handed to this process in <c>LISTEN_FDS</c>.</summary>
internal sealed class SocketActivation
{
    private const int FirstDescriptor = 3;

    /// <summary>systemd's word for a socket that was given no name.</summary>
    private const string Unnamed = "unknown";

    /// <exception cref="TcpServerStartException">The variables contradict each other.</exception>
    public SocketActivation(Func<string, string?> readVariable)
    {
        // A child inherits the variables, but they were meant for its parent.
        string? process = readVariable("LISTEN_PID"), count = readVariable("LISTEN_FDS");
        bool isOurs = string.IsNullOrEmpty(process) || process == Environment.ProcessId.ToString(CultureInfo.InvariantCulture);
        if (OperatingSystem.IsWindows() || !isOurs || string.IsNullOrEmpty(count) || count == "0") return;
        if (!ushort.TryParse(count, NumberStyles.None, CultureInfo.InvariantCulture, out ushort sockets))
            throw new TcpServerStartException("LISTEN_FDS must be a number of sockets.");

        Names = readVariable("LISTEN_FDNAMES") is { Length: > 0 } names ? names.Split(':') : [.. Enumerable.Repeat(Unnamed, sockets)];
        if (Names.Count != sockets) throw new TcpServerStartException($"LISTEN_FDNAMES has {Names.Count} names for the {sockets} sockets of LISTEN_FDS.");
    }

    /// <summary>One for each socket. Several may share a name.</summary>
    public IReadOnlyList<string> Names { get; } = [];

    /// <summary>The sockets of that name, in any letter case, or null. They stay open until the process ends.</summary>
    /// <exception cref="TcpServerStartException">One of them can't serve a port.</exception>
    public ListenAddress? Find(string name)
    {
        int[] descriptors = [.. Names.Index().Where(one => one.Item.Equals(name, StringComparison.OrdinalIgnoreCase)).Select(one => FirstDescriptor + one.Index)];
        try
        {
            return descriptors.Length == 0 ? null : ListenAddress.From([.. descriptors.Select(Open)]);
        }
        catch (Exception error) when (error is ArgumentException or SocketException)
        {
            throw new TcpServerStartException($"Can't listen for {name} on descriptor {string.Join(" and ", descriptors)} of LISTEN_FDS: {error.Message}", error);
        }
    }

    private static InheritedSocket Open(int descriptor)
    {
        var socket = new InheritedSocket(new Socket(new SafeSocketHandle(descriptor, ownsHandle: false)));
        if (Libc.IsSupportedLinux) Libc.KeepFromChildren(descriptor);
        return socket;
    }
}
