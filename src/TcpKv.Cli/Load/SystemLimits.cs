namespace TcpKv.Cli.Load;

/// <summary>The limits that cap a client's connections. One that this system doesn't tell is null.</summary>
internal sealed record SystemLimits(long? OpenFiles, long? LocalPorts)
{
    /// <summary>Descriptors left to the runtime, which aborts the process if it needs one and there is none.</summary>
    public const int ReservedFiles = 256;

    public static SystemLimits Current => new(KernelFiles.OpenFileLimit(), KernelFiles.LocalPortCount());

    /// <exception cref="CliException">The message names the setting to change.</exception>
    public void RequireFiles(int connections)
    {
        long files = (long)connections + ReservedFiles;
        if (files > OpenFiles)
        {
            throw new CliException(
                $"{connections:N0} connections need {files:N0} open files, and this process may have {OpenFiles:N0}. Raise the hard limit " +
                $"(ulimit -n {files}; LimitNOFILE in systemd; ulimits.nofile in Docker), or share --Connections among several processes.");
        }
    }

    /// <param name="mostToOneServer">A local port serves once for each server.</param>
    /// <param name="sourceAddresses">How many were given; null for a command that takes none.</param>
    /// <exception cref="CliException">The message names the setting to change.</exception>
    public void RequirePorts(int mostToOneServer, int? sourceAddresses)
    {
        long? ports = LocalPorts * Math.Max(1, sourceAddresses ?? 1);
        if (mostToOneServer > ports)
        {
            throw new CliException(
                $"{mostToOneServer:N0} connections to one server need as many local ports, and there are {ports:N0}. Widen the range " +
                $"(sysctl -w net.ipv4.ip_local_port_range=\"1024 65535\"){(sourceAddresses is null ? "" : ", or give more --SourceAddresses")}.");
        }
    }
}
