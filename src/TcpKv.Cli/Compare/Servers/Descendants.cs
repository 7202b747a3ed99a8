using System.Diagnostics;
using System.Runtime.InteropServices;

namespace TcpKv.Cli.Compare;

/// <summary>
/// All that one program starts. A script's background job leaves the process tree when the script ends, so on Linux it is
/// known by a variable that it has inherited.
/// </summary>
internal sealed partial class Descendants
{
    /// <summary>A process may start another between being found and being killed.</summary>
    private const int MaxSweeps = 10;
    private const int SIGKILL = 9;

    // The name is unique, and not the value, so that a program under two tools carries both marks.
    private readonly string _mark = $"TCPKVTOOL_STARTED_{Guid.NewGuid():N}";

    public Descendants(ProcessStartInfo start) => start.Environment[_mark] = "1";

    public void Kill()
    {
        for (int sweep = 0; sweep < MaxSweeps && Find() is [_, ..] found; sweep++)
            found.ForEach(id => _ = kill(id, SIGKILL));
    }

    private List<int> Find()
    {
        long? toolStart = KernelFiles.StartTicks(Environment.ProcessId);
        return [.. KernelFiles.ProcessIds().Where(id => KernelFiles.StartTicks(id) >= toolStart && KernelFiles.HasVariable(id, _mark))];
    }

    [LibraryImport("libc")]
    private static partial int kill(int processId, int signal);
}
