using System.Diagnostics;

namespace TcpKv.Cli.Compare;

/// <summary>
/// All that one program starts. A script's background job leaves the process tree when the script ends, so on Linux it is
/// known by a variable that it has inherited.
/// </summary>
internal sealed class Offspring
{
    /// <summary>A process may start another between being found and being killed.</summary>
    private const int MaxSweeps = 10;

    // The name is unique, and not the value, so that a program under two tools carries both marks.
    private readonly string _mark = $"TCPKVTOOL_STARTED_{Guid.NewGuid():N}";

    public Offspring(ProcessStartInfo start) => start.Environment[_mark] = "1";

    public void Kill()
    {
        for (int sweep = 0; sweep < MaxSweeps && OperatingSystem.IsLinux(); sweep++)
        {
            if (!KillMarked())
                return;
        }
    }

    private bool KillMarked()
    {
        long? toolStart = KernelFiles.StartTicks(Environment.ProcessId);
        bool found = false;
        foreach (Process process in Process.GetProcesses())
        {
            using (process)
            {
                if (KernelFiles.StartTicks(process.Id) >= toolStart && KernelFiles.HasVariable(process.Id, _mark))
                {
                    process.Kill(entireProcessTree: true);
                    found = true;
                }
            }
        }
        return found;
    }
}
